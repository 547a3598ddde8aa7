//! The process beside the server that makes a pod, carries its stream and files, and deletes it.

use std::{
    fs::File,
    io::{self, BufReader, ErrorKind, Read, Write},
    os::fd::{AsFd, OwnedFd},
    path::Path,
    process::{Child, Command, Stdio},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use remit_core::{Error, Result, error::Doing};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::Value;

use super::{
    Piece, SINGLE, Voyage, ceiling_mb,
    files::{self, Post, Receiver},
    link::{Frame, Link, Listener, Note},
    manifest::{self, LABEL, PORTER},
    porter::Orders,
    role,
};
use crate::{
    owner,
    workspace::folder::{Folder, Kind, Node},
};

const START_PATIENCE: Duration = Duration::from_secs(900);
/// Longer than the pilot of a killed server takes to give up on a silent pod.
const LOCK_PATIENCE: Duration = Duration::from_secs(180);
/// Reasons for which a container waits that time does not cure.
const HOPELESS: &[&str] = &[
    "InvalidImageName",
    "ErrImageNeverPull",
    "ImagePullBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
];

#[allow(unsafe_code)]
pub fn run() -> Result<()> {
    // SAFETY: it installs no handler. The pilot must outlive a server that stops reading.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    let voyage = Arc::new(super::orders::<Voyage>()?);
    let _alone = lock(&voyage.cargo[0].source)?;
    let outcome = voyage.create().and_then(|()| voyage.sail());
    let deleted = voyage.ask(&["delete", "pod", &voyage.name, "--ignore-not-found", "--wait=false"], &[]);
    outcome.and(deleted.map(drop))
}

/// Waits for the pilot of a killed server, which may still be saving these files.
fn lock(workspace: &Path) -> Result<File> {
    let (folder, began) = (File::open(workspace).doing("opening the workspace")?, Instant::now());
    while let Err(cause) = folder.try_lock() {
        if began.elapsed() > LOCK_PATIENCE || server_left(Duration::from_millis(50)) {
            return Err(cause).doing("waiting for the workspace's last pod");
        }
    }
    Ok(folder)
}

/// Waits up to `wait` for the server to close the stream.
fn server_left(wait: Duration) -> bool {
    let wait = Timespec::try_from(wait).unwrap_or_default();
    poll(&mut [PollFd::new(&io::stdin(), PollFlags::RDHUP)], Some(&wait)).is_ok_and(|ready| ready > 0)
}

impl Voyage {
    fn kubectl(&self, args: &[&str], stderr: Stdio) -> io::Result<(Child, OwnedFd, Listener)> {
        let mut command = Command::new("kubectl");
        command.args(&self.options).args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr);
        let mut child = command.spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(ErrorKind::BrokenPipe)?;
        Ok((child, input.into(), Listener(output.into())))
    }

    fn ask(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let step = format!("running kubectl {}", args[0]);
        let (mut child, to, mut from) = self.kubectl(args, Stdio::piped()).doing(&step)?;
        // If it ends without reading, it says why.
        let _ = File::from(to).write_all(input);
        let mut answer = Vec::new();
        from.read_to_end(&mut answer).inspect_err(|_| drop(child.kill())).doing(&step)?;
        match child.wait_with_output().doing(&step)? {
            ran if ran.status.success() => Ok(answer),
            ran => Err(Error::unavailable(format!("{step}: {}", String::from_utf8_lossy(&ran.stderr).trim()))),
        }
    }

    fn pod(&self, args: &[&str], input: &[u8]) -> Result<Value> {
        serde_json::from_slice(&self.ask(args, input)?).doing("reading the pod")
    }

    fn create(&self) -> Result<()> {
        let mut pod = self.pod(&["create", "--validate=false", "-o=json", "-f=-"], self.pod.to_string().as_bytes())?;
        let added = manifest::additions(&self.pod, &pod);
        if !added.is_empty() {
            let added = added.join(", ");
            return Err(Error::unavailable(format!("the cluster added {added} to the pod; exempt its namespace")));
        }
        // A pod whose pilot was lost with its machine ends by itself, and is cleared here while the new one starts.
        let ended = "--field-selector=status.phase!=Pending,status.phase!=Running";
        let _ =
            self.ask(&["delete", "pods", &format!("--selector={}={}", LABEL.0, LABEL.1), ended, "--wait=false"], &[]);
        let began = Instant::now();
        while !is_running(&pod)? {
            if began.elapsed() > START_PATIENCE {
                let (seconds, conditions) = (START_PATIENCE.as_secs(), &pod["status"]["conditions"]);
                return Err(Error::unavailable(format!("the pod did not start in {seconds} s: {conditions}")));
            }
            if server_left((began.elapsed() / 10).clamp(Duration::from_millis(250), Duration::from_secs(5))) {
                return Err(Error::unavailable("the server left while the pod was starting"));
            }
            pod = self.pod(&["get", "pod", &self.name, "-o=json"], &[])?;
        }
        Ok(())
    }

    fn sail(self: &Arc<Self>) -> Result<()> {
        let orders =
            Orders { writable: self.cargo.iter().map(|piece| piece.writable).collect(), disk_mb: self.disk_mb };
        let orders = serde_json::to_string(&orders).doing("instructing the porter")?;
        let exec = ["exec", "--stdin", "--container", PORTER, &self.name, "--", "remit", role::PORTER, &orders];
        let (mut kubectl, to, from) = self.kubectl(&exec, Stdio::inherit()).doing("running kubectl exec")?;
        let (voyage, link) = (self.clone(), Link::new(to));
        thread::spawn(move || {
            if let Err(cause) = voyage.outbound(&link) {
                // Not `eprintln!`, which panics once the server has gone.
                let _ = writeln!(io::stderr(), "copying files to the pod: {cause}");
            }
            let _ = link.note(&Note::End, &[]);
        });
        let outcome = self.inbound(BufReader::new(from));
        if outcome.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::UnexpectedEof) {
            // Its last words say why.
            let _ = kubectl.wait();
        }
        let _ = kubectl.kill().and_then(|()| kubectl.wait());
        outcome.doing("hearing from the pod")
    }

    /// Sends the cargo, and then the server's frames until it closes the stream.
    fn outbound(&self, link: &Link) -> io::Result<()> {
        let mut post = |note: &Note, body: &[u8]| match server_left(Duration::ZERO) {
            true => Err(io::Error::other("the server left")),
            false => link.note(note, body),
        };
        self.cargo.iter().enumerate().try_for_each(|(number, piece)| load(&mut post, number, piece))?;
        link.note(&Note::Loaded, &[])?;
        while Frame::read(io::stdin().lock()).and_then(|frame| link.pass(&frame)).is_ok() {}
        Ok(())
    }

    fn inbound(&self, mut from: impl Read) -> io::Result<()> {
        let writable = self.cargo.iter().enumerate().filter(|(_, piece)| piece.writable);
        let roots = writable.map(|(number, piece)| (number, piece.source.clone())).collect();
        let mut files = Receiver::new(roots, true, ceiling_mb(self.disk_mb));
        let mut server = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        loop {
            let frame = Frame::read(&mut from)?;
            match frame.note()? {
                // The last changes still count when the server has gone.
                None => drop(server.write_all(frame.bytes())),
                Some(Note::Entry(piece, path, entry)) => files.entry(piece, path.as_ref(), entry)?,
                Some(Note::Data) => files.data(frame.body())?,
                Some(Note::End) => return Ok(()),
                Some(Note::Beat | Note::Loaded) => {}
            }
        }
    }
}

fn is_running(pod: &Value) -> Result<bool> {
    let status = &pod["status"];
    let states = |list: &str| status[list].as_array().into_iter().flatten().map(|container| &container["state"]);
    let failed = |how: &Value| {
        let [reason, message] = ["reason", "message"].map(|field| how[field].as_str().unwrap_or_default());
        Err(Error::unavailable(format!("the pod failed: {reason}: {}", message.trim())))
    };
    for state in states("initContainerStatuses").chain(states("containerStatuses")) {
        if HOPELESS.iter().any(|reason| state["waiting"]["reason"] == *reason) {
            return failed(&state["waiting"]);
        }
        if state["terminated"]["exitCode"].as_i64().is_some_and(|code| code != 0) {
            return failed(&state["terminated"]);
        }
    }
    match status["phase"].as_str() {
        Some("Failed" | "Succeeded") => failed(status),
        phase => Ok(phase == Some("Running") && states("containerStatuses").all(|state| state["running"].is_object())),
    }
}

fn load(post: Post, number: usize, piece: &Piece) -> io::Result<()> {
    if piece.hidden.iter().any(|path| path.as_os_str().is_empty()) {
        return Ok(());
    }
    if !piece.is_folder {
        let file = File::open(&piece.source)?;
        return files::send(post, number, SINGLE.as_ref(), Node::of(&rustix::fs::fstat(&file)?), file);
    }
    files::walk(&Folder::open([&piece.source])?, Path::new(""), &mut |folder, path, node| {
        // Root could read what the sandbox's user cannot on the other back ends.
        let private = !piece.writable && owner().is_some() && node.mode & 0o004 == 0;
        let shown = !private && !piece.hidden.iter().any(|hidden| hidden == path);
        if !shown && node.kind == Kind::Link {
            return Ok(false);
        }
        let content = if shown { files::content(folder, path, node)? } else { Box::new(io::empty()) };
        files::send(post, number, path, node, content).map(|()| shown)
    })
}
