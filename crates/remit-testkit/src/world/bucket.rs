//! A real S3-compatible server on loopback: SeaweedFS, with one bucket and one pair of keys.

use std::{
    fs::{self, File},
    net::TcpStream,
    process::Command,
};

use serde_json::json;
use tempfile::TempDir;

use super::{Ran, free_port, server::Owned, until};

pub struct Bucket {
    /// The variables with which Remit keeps its blobs here.
    pub env: Vec<(String, String)>,
    _server: Owned,
    _folder: TempDir,
}

impl Bucket {
    pub fn start() -> Self {
        let weed = std::env::var("REMIT_TEST_WEED").expect("REMIT_TEST_WEED, which scripts/full/cluster.sh sets");
        let (folder, secret) = (TempDir::new().expect("a folder"), format!("{:032x}", fastrand::u128(..)));
        let weed = |args: &str| {
            let mut command = Command::new(&weed);
            command.env_clear().env("HOME", folder.path()).current_dir(&folder).args(args.split_whitespace());
            command
        };
        let user = json!({"name": "remit", "credentials": [{"accessKey": "remit", "secretKey": secret}], "actions": ["Admin"]});
        fs::write(folder.path().join("s3.json"), json!({"identities": [user]}).to_string()).expect("our own folder");
        let ports = ["master", "volume", "filer", "s3"].map(|part| (part, free_port(), free_port()));
        let flags = ports.map(|(part, http, grpc)| format!("-{part}.port={http} -{part}.port.grpc={grpc}")).join(" ");
        let mut server = weed(&format!(
            "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=256 -volume.max=32
            -volume.minFreeSpace=1MiB -filer.localSocket=filer.sock -s3 -s3.config=s3.json -s3.localSocket=s3.sock -s3.port.iceberg=0 {flags}"
        ));
        let log = File::create(folder.path().join("log")).expect("our own folder");
        let mut server = Owned(server.stdout(log.try_clone().expect("our file")).stderr(log).spawn().expect("weed"));
        let [(_, master, master_grpc), .., (_, s3, _)] = ports;
        until("SeaweedFS", || {
            assert!(
                server.0.try_wait().expect("our child").is_none(),
                "{:?}",
                fs::read_to_string(folder.path().join("log"))
            );
            TcpStream::connect(("127.0.0.1", s3)).ok()
        });
        Ran::of(
            &mut weed(&format!("shell -master=127.0.0.1:{master}.{master_grpc}")),
            "s3.bucket.create -name remit\n",
        )
        .expect(0);
        let env = [
            ("REMIT_BLOBS", "s3://remit/blobs"),
            ("AWS_ENDPOINT_URL", &format!("http://127.0.0.1:{s3}")),
            ("AWS_ACCESS_KEY_ID", "remit"),
            ("AWS_SECRET_ACCESS_KEY", &secret),
        ];
        Self {
            env: env.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
            _server: server,
            _folder: folder,
        }
    }
}
