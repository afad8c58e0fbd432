//! The link, from an agent's side: for tests and benchmarks that stand in for one.

use std::io;
use std::net::SocketAddr;

use lastcall_api::Busy;
use lastcall_api::link::{AUDIENCE, Address, BusyUpdate, Down, Hello, MAX_LINE, Up, Word};
use lastcall_api::names::{CONTROLLER, LINK_ANNOTATION, LINK_CONFIG_MAP, LINK_CONFIG_MAP_KEY};
use lastcall_daemon::dial;
use lastcall_daemon::json_lines::JsonLines;
use serde_json::{Value, json};

use crate::{Api, CONFIG_MAP, LEASE, POD, SERVICE_ACCOUNT, eventually, pods};

/// An open link.
pub type Lines = JsonLines<dial::Stream>;

impl Api {
    /// A token that is bound to `pod`, as the kubelet gets one. With no audience it is for the API server.
    #[track_caller]
    pub fn pod_token(&self, pod: &Value, audience: Option<&str>) -> String {
        let bound = json!({"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]});
        let spec = json!({"boundObjectRef": bound, "audiences": Vec::from_iter(audience)});
        let account = text(&pod["spec"]["serviceAccountName"]);
        let path = self.path(SERVICE_ACCOUNT, &format!("{account}/token"));
        let answer = self.request("POST", &path, Some(&json!({"spec": spec})));
        text(&answer.expect("get a token")["status"]["token"]).into()
    }

    /// The token that `pod`'s agent has for the link.
    #[track_caller]
    pub fn link_token(&self, pod: &Value) -> String {
        self.pod_token(pod, Some(AUDIENCE))
    }

    /// Waits until the pod of this name has been told where the controller is. The webhook's word
    /// may be a minute old.
    #[track_caller]
    pub fn wait_link_address(&self, pod: &str) -> Address {
        eventually("the link's address on the pod", || {
            let annotation = &self.get(POD, pod)?["metadata"]["annotations"][LINK_ANNOTATION];
            let address = self.wait_stored_address();
            serde_json::from_str(annotation.as_str().filter(|it| *it == address)?).ok()
        })
    }

    /// Waits until the controller has left its address for the webhook, and returns it.
    #[track_caller]
    pub fn wait_stored_address(&self) -> String {
        eventually("the link's address in its ConfigMap", || {
            let map = (self.within("lastcall-system")).get(CONFIG_MAP, LINK_CONFIG_MAP)?;
            Some(map["data"][LINK_CONFIG_MAP_KEY].as_str()?.into())
        })
    }

    /// Waits until the webhook gives that address to new pods, and returns it.
    #[track_caller]
    pub fn wait_until_addressing(&self) -> String {
        let system = self.within("lastcall-system");
        eventually("the webhook to give pods the link's address", || {
            let address = self.wait_stored_address();
            // Enough tries to meet each replica.
            let is_given = (0..20).all(|_| {
                let pod = self.dry_run(POD, &pods::busybox("probe"));
                pod.is_ok_and(|pod| pod["metadata"]["annotations"][LINK_ANNOTATION] == address)
            });
            if !is_given {
                for replica in system.list(POD, "app.kubernetes.io/component=webhook") {
                    system.refresh_volumes(text(&replica["metadata"]["name"]));
                }
            }
            is_given.then_some(address)
        })
    }

    /// The controller's pods, those that are stopping too.
    #[track_caller]
    pub fn controllers(&self) -> Vec<Value> {
        (self.within("lastcall-system")).list(POD, "app.kubernetes.io/component=controller")
    }

    /// The name of the controller's replica that leads; empty if none is known to.
    pub fn leader(&self) -> String {
        let path = (self.within("lastcall-system")).path(LEASE, CONTROLLER);
        let lease = self.request("GET", &path, None).unwrap_or_default();
        let holder = lease["spec"]["holderIdentity"].as_str();
        holder.unwrap_or_default().into()
    }

    /// Waits until a replica leads that is ready and not stopping, and returns its pod. The Lease may
    /// name one that has gone.
    #[track_caller]
    pub fn wait_leader(&self) -> Value {
        eventually("a leader", || {
            let leader = self.leader();
            (self.controllers().into_iter())
                .find(|pod| pod["metadata"]["name"] == leader)
                .filter(|pod| pods::is_ready(pod) && !pods::is_stopping(pod))
        })
    }

    /// Waits until the controller has `count` pods and all are ready, and returns them.
    #[track_caller]
    pub fn wait_controllers(&self, count: usize) -> Vec<Value> {
        eventually(&format!("{count} ready controllers"), || {
            Some(self.controllers())
                .filter(|all| all.len() == count && all.iter().all(pods::is_ready))
        })
    }

    /// The sum, over the controller's replicas, of the series that start with `series`.
    #[track_caller]
    pub fn controllers_count(&self, series: &str) -> u64 {
        let system = self.within("lastcall-system");
        let metrics: String = (self.controllers().iter())
            .filter_map(|pod| system.metrics(text(&pod["metadata"]["name"])).ok())
            .collect();
        (metrics.lines().filter(|line| line.starts_with(series)))
            .filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok())
            .sum()
    }
}

/// `address`, by way of one `replica`: the control plane has no route to a Service's address.
pub fn through(replica: &Value, address: &Address) -> Address {
    let ip = text(&replica["status"]["podIP"]).parse();
    Address {
        address: SocketAddr::new(ip.expect("a replica's address"), address.address.port()),
        ..address.clone()
    }
}

/// The greeting of `pod`'s agent, with this token.
pub fn hello(pod: &Value, token: &str) -> Hello {
    let field = |key: &str| text(&pod["metadata"][key]).to_owned();
    Hello::Agent {
        namespace: field("namespace"),
        name: field("name"),
        uid: field("uid"),
        token: token.into(),
        follow_owner: false,
    }
}

/// Opens a link, and returns it with the answer to `hello`.
pub async fn open(address: &Address, hello: &Hello) -> io::Result<(Lines, Down)> {
    let stream = dial::tls(address.address, &address.name, &address.ca).await?;
    let mut lines = JsonLines::new(stream, MAX_LINE);
    lines.send(hello).await?;
    let answer = lines.receive().await?;
    Ok((lines, answer))
}

fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}

/// What an agent with no rights says when its watcher has just found `state`.
pub fn word(state: Busy) -> Up {
    let busy = BusyUpdate {
        state,
        volume_full: None,
        keep_alive: None,
        only_corrects: false,
    };
    Up::Word(Word {
        busy: Some(busy),
        age: 0,
        writes: false,
    })
}
