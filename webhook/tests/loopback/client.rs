//! An HTTPS client small enough to stall, or to stop halfway through a request.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::{Value, json};

use crate::webhook::PATIENCE;

pub struct Client(BufReader<StreamOwned<ClientConnection, TcpStream>>);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub closes: bool,
    pub retry_after: Option<String>,
    pub body: String,
}

impl Reply {
    /// The `response` of an AdmissionReview that allows its object.
    #[track_caller]
    pub fn allowed(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        let mut review: Value = serde_json::from_str(&self.body).unwrap();
        assert_eq!(review["apiVersion"], "admission.k8s.io/v1");
        assert_eq!(review["kind"], "AdmissionReview");
        assert_eq!(review["response"]["allowed"], true);
        review["response"].take()
    }

    #[track_caller]
    pub fn assert_patched(&self) {
        assert_eq!(self.allowed()["patchType"], "JSONPatch");
    }

    #[track_caller]
    pub fn assert_refused(&self, status: u16, cause: &str) {
        let as_expected = self.status == status && self.body.contains(cause) && self.closes;
        assert!(as_expected, "expected {status} {cause:?}, got {self:?}");
    }
}

impl Client {
    /// Completes a handshake, trusting `certificate` alone.
    pub fn connect(address: SocketAddr, certificate: &CertificateDer<'_>) -> io::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone()).unwrap();
        let server = Arc::<lastcall_certs::Serving>::default().server_config();
        let config = ClientConfig::builder_with_provider(server.unwrap().crypto_provider().clone())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut tls =
            ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
        let mut socket = TcpStream::connect(address)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_nodelay(true)?;
        tls.complete_io(&mut socket)?;
        Ok(Self(BufReader::new(StreamOwned::new(tls, socket))))
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())?;
        self.0.get_mut().flush()
    }

    /// Waits until the answer has begun, and reads no more than one buffer of it.
    pub fn await_answer(&mut self) {
        assert!(!self.0.fill_buf().unwrap().is_empty());
    }

    /// Sends the headers of a POST, with one that says how long the body is.
    pub fn begin(&mut self, length: &str) {
        let head = format!("POST /mutate?timeout=5s HTTP/1.1\r\nHost: x\r\n{length}\r\n\r\n");
        self.send(head).unwrap();
    }

    pub fn post(&mut self, body: impl AsRef<[u8]>) -> Reply {
        self.begin(&format!("Content-Length: {}", body.as_ref().len()));
        self.send(body).unwrap();
        self.reply()
    }

    pub fn get(&mut self, path: &str) -> Reply {
        let head = format!("GET {path} HTTP/1.1\r\nHost: x\r\n\r\n");
        self.send(head).unwrap();
        self.reply()
    }

    pub fn reply(&mut self) -> Reply {
        let head: Vec<_> = (self.0.by_ref().lines().map(Result::unwrap))
            .take_while(|line| !line.is_empty())
            .collect();
        let header = |name| head.iter().find_map(|line| line.strip_prefix(name));
        let mut body = vec![0; header("content-length: ").unwrap_or("0").parse().unwrap()];
        self.0.read_exact(&mut body).unwrap();
        Reply {
            status: head[0].split(' ').nth(1).unwrap().parse().unwrap(),
            closes: header("connection: ") == Some("close"),
            retry_after: header("retry-after: ").map(Into::into),
            body: String::from_utf8(body).unwrap(),
        }
    }

    #[track_caller]
    pub fn assert_dropped(&mut self) {
        assert_dropped(&mut self.0);
    }
}

/// Waits for the server to close a connection that has a read timeout.
#[track_caller]
pub fn assert_dropped(connection: &mut impl Read) {
    match connection.read(&mut [0]) {
        Ok(read) => assert_eq!(read, 0),
        Err(error) => assert_ne!(error.kind(), io::ErrorKind::WouldBlock, "still open"),
    }
}

/// Stands for whatever in a pod must not reach a log or an error.
pub const SECRET: &str = "hunter2";

/// The review of a labelled pod's creation.
pub fn review() -> Value {
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "705ab4f5",
            "kind": {"group": "", "version": "v1", "kind": "Pod"},
            "operation": "CREATE",
            "oldObject": null,
            "object": {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": "ada", "labels": {"lastcall.dev/inject": "true"}},
                "spec": {"containers": [
                    {"name": "terminal", "image": "x", "env": [{"name": "KEY", "value": SECRET}]},
                ]},
            },
        },
    })
}

/// That review, grown to exactly `length` bytes.
pub fn review_of_length(length: usize) -> String {
    let review = review().to_string();
    review.replace(SECRET, &"x".repeat(length + SECRET.len() - review.len()))
}
