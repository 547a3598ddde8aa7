use std::sync::Arc;

use remit_sandbox::{Door, Doors, Process};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream},
    sync::mpsc,
};

use crate::rig::{Rig, config};

/// A command that sends a line to a port on loopback and prints all that comes back.
pub fn client(port: u16) -> String {
    format!(
        "if [ -n \"$BASH\" ]; then exec 3<>/dev/tcp/127.0.0.1/{port} && echo hello >&3 && cat <&3; \
         else echo hello | nc 127.0.0.1 {port}; fi"
    )
}

struct Porter(mpsc::UnboundedSender<(Door, DuplexStream)>);

impl Doors for Porter {
    fn open(&self, door: Door, stream: DuplexStream) {
        self.0.send((door, stream)).unwrap();
    }
}

async fn spawn(rig: &Rig, script: &str) -> Process {
    rig.sandbox.spawn(&["sh", "-c", script].map(String::from), &[("WHO".into(), "me".into())]).await.unwrap()
}

#[tokio::test]
async fn connections_at_the_doors_reach_the_server() {
    let (porter, mut arrivals) = mpsc::unbounded_channel();
    let rig = Rig::with(config(), Some(Arc::new(Porter(porter)))).await;
    assert_eq!(rig.sh("echo $HTTPS_PROXY $http_proxy").await, format!("{0} {0}\n", Door::Proxy.url()));
    for door in [Door::Proxy, Door::Internal] {
        let serve = async {
            let (arrived, mut stream) = arrivals.recv().await.unwrap();
            let mut line = [0; 6];
            stream.read_exact(&mut line).await.unwrap();
            assert_eq!((arrived, &line), (door, b"hello\n"));
            stream.write_all(&vec![7; 3_000_000]).await.unwrap();
        };
        let command = format!("({}) | wc -c", client(door.port()));
        assert_eq!(tokio::join!(rig.sh(&command), serve).0, "3000000\n");
    }
}

#[tokio::test]
async fn closed_connections_make_room_for_more() {
    let (porter, mut arrivals) = mpsc::unbounded_channel();
    let rig = Rig::with(config(), Some(Arc::new(Porter(porter)))).await;
    let serve = async {
        for _ in 0..300 {
            let (_, mut stream) = arrivals.recv().await.unwrap();
            stream.read_exact(&mut [0; 6]).await.unwrap();
        }
    };
    // Without `cat`, bash starts no process, which under emulation takes long.
    let command =
        format!("for n in $(seq 300); do {}; done", client(Door::Proxy.port()).replace("cat <&3", "! read <&3"));
    tokio::join!(rig.sh(&command), serve);
}

#[tokio::test]
async fn a_spawned_program_has_pipes_and_a_status() {
    let rig = Rig::new().await;
    let Process { mut stdin, mut stdout, mut stderr, exit } = spawn(&rig, "cat; echo $WHO $PWD >&2; exit 4").await;
    let sent: Vec<u8> = (0..2_000_000u32).map(|n| (n % 251) as u8).collect();
    let (mut echoed, mut said) = (Vec::new(), String::new());
    let write = async {
        stdin.write_all(&sent).await.unwrap();
        drop(stdin);
    };
    tokio::join!(write, stdout.read_to_end(&mut echoed)).1.unwrap();
    stderr.read_to_string(&mut said).await.unwrap();
    assert!(echoed == sent);
    assert_eq!((&*said, exit.wait().await.unwrap()), ("me /workspace\n", 4));

    let mut missing = rig.sandbox.spawn(&["no-such-program".into()], &[]).await.unwrap();
    assert_eq!(missing.stdout.read(&mut [0]).await.unwrap(), 0);
    assert!(missing.exit.wait().await.unwrap_err().message.contains("no-such-program"));
}

#[tokio::test]
async fn a_stream_that_nobody_reads_holds_up_only_its_writer() {
    let rig = Rig::new().await;
    let mut flood = spawn(&rig, "echo $$ >pid; head -c 20000000 /dev/zero; : >finished").await;
    flood.stdout.read_exact(&mut [0]).await.unwrap();
    assert!(rig.sandbox.kill_jobs(None).await.unwrap().is_empty());
    assert_eq!(rig.sh("kill -0 $(cat pid) && ls").await, "pid\n");
    drop(flood.exit);
    rig.sh_until("[ ! -e /proc/$(cat pid) ]").await;
    assert!(tokio::io::copy(&mut flood.stdout, &mut tokio::io::sink()).await.unwrap() < 2_000_000);
}
