//! Starts each webhook server, and sends it reviews.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command};

use base64::prelude::{BASE64_STANDARD, Engine};
use json_patch::Patch;
use lastcall_tests::{Lab, eventually, program, root, stdout};
use serde_json::Value;

use super::fixture::{Fixture, REVIEW};
use crate::measure::{cpu_time, millis};

/// A running server, stopped when this is dropped.
pub struct Server {
    pub name: &'static str,
    pub url: String,
    process: Child,
}

impl Server {
    pub fn lastcall(lab: &Lab, fixture: &Fixture) -> Self {
        Self::start("lastcall", "mutate", fixture, |port| {
            let flags = "--config config.yaml --tls-cert tls.crt --tls-key tls.key";
            let flags = format!("{flags} --link-address address --listen 127.0.0.1:{port}");
            command(lab, program("lastcall-webhook"), &flags)
        })
    }

    pub fn floor(lab: &Lab, fixture: &Fixture) -> Self {
        Self::start("floor", "mutate", fixture, |port| {
            let arguments = format!("127.0.0.1:{port} tls.crt tls.key patch.json");
            command(lab, program("canned-webhook"), &arguments)
        })
    }

    pub fn opa(lab: &Lab, fixture: &Fixture) -> Self {
        Self::start("opa", "", fixture, |port| {
            let flags = format!(
                "run --server --addr 127.0.0.1:{port} --log-level error --skip-version-check \
                 --tls-cert-file tls.crt --tls-private-key-file tls.key parts.json"
            );
            let mut opa = command(lab, installed("opa"), &flags);
            opa.arg(root().join("tests/bench/peers/inject.rego"));
            opa
        })
    }

    pub fn kopf(lab: &Lab, fixture: &Fixture) -> Self {
        Self::start("kopf", "mutate", fixture, |port| {
            let flags = "run --standalone --all-namespaces --quiet";
            let mut kopf = command(lab, installed("kopf"), flags);
            kopf.arg(root().join("tests/bench/peers/inject.py"));
            kopf.env("PORT", port.to_string());
            kopf
        })
    }

    fn start(
        name: &'static str,
        path: &str,
        fixture: &Fixture,
        command: impl FnOnce(u16) -> Command,
    ) -> Self {
        let free = TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr());
        let address = free.expect("find a free port");
        let log = fixture.path(&format!("{name}.log"));
        let process = command(address.port())
            .current_dir(&fixture.folder)
            .stderr(File::create(&log).expect("make a log"))
            .spawn();
        let mut server = Self {
            name,
            url: format!("https://{address}/{path}"),
            process: process.expect("start a server"),
        };
        eventually(&format!("{name} to listen"), || {
            let running = matches!(server.process.try_wait(), Ok(None));
            assert!(running, "{name}: {:?}", std::fs::read_to_string(&log));
            TcpStream::connect(address).ok()
        });
        server
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Its patch for the usual review.
    pub fn patch(&self, fixture: &Fixture) -> Patch {
        self.patch_for(fixture, REVIEW)
    }

    /// Its patch for the review in a file.
    pub fn patch_for(&self, fixture: &Fixture, file: &str) -> Patch {
        // kopf listens before it knows what a pod is.
        let reply = eventually(&format!("{} to answer", self.name), || {
            let mut curl = Command::new("curl");
            curl.args([
                "--silent",
                "--fail",
                "--noproxy",
                "*",
                "--cacert",
                "tls.crt",
            ])
            .args(["--json", &format!("@{file}"), &self.url]);
            let output = curl.current_dir(&fixture.folder).output();
            serde_json::from_slice::<Value>(&output.expect("run curl").stdout).ok()
        });
        let patch = reply["response"]["patch"].as_str();
        assert!(patch.is_some(), "{} gave no patch: {reply}", self.name);
        let patch = BASE64_STANDARD.decode(patch.unwrap_or_default());
        serde_json::from_slice(&patch.expect("base64")).expect("a JSON Patch")
    }

    /// Has `hey` send the review in a file, and returns the server's milliseconds of CPU for each.
    pub fn cpu_per_review(&self, fixture: &Fixture, file: &str, count: u32, clients: u32) -> f64 {
        let mut hey = Command::new("hey");
        hey.args(["-m", "POST", "-T", "application/json", "-D", file])
            .args(["-n", &count.to_string(), "-c", &clients.to_string()])
            // The API server speaks HTTP/1.1 to a Service, and so does `hey` without -h2.
            .args(["-disable-compression", "-host", "localhost", &self.url]);
        let before = cpu_time(self.pid());
        let report = hey.current_dir(&fixture.folder).output();
        let used = cpu_time(self.pid()).saturating_sub(before);
        let report = stdout(&report.expect("run hey"));
        let all_answered = report.contains(&format!("[200]\t{count} responses"));
        assert!(all_answered, "{}: {report}", self.name);
        millis(used) / f64::from(count)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn command(lab: &Lab, program: impl AsRef<OsStr>, arguments: &str) -> Command {
    let mut command = lab.command(program);
    command.args(arguments.split_whitespace());
    command
}

/// Where `tests/lab/tools bench` puts a peer.
fn installed(name: &str) -> PathBuf {
    let home = || env::home_dir().unwrap_or_default().join(".cache/lastcall");
    let cache = env::var_os("LAB_CACHE").map_or_else(home, PathBuf::from);
    cache.join(name).join("bin").join(name)
}
