//! A blocking JSON client for one namespace of the lab's API server.

use std::path::Path;
use std::sync::Arc;

use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::{Kind, POD, eventually};

/// The API server's "no". Code 0 means that it did not answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The HTTP status.
    pub code: u16,
    /// Its explanation.
    pub message: String,
}

/// A client. Threads may share it, or clone it.
#[derive(Clone)]
pub struct Api {
    /// The namespace that its requests are about.
    pub namespace: String,
    config: Config,
    client: Client,
    runtime: Arc<Runtime>,
}

impl Api {
    /// The calling thread must already be on the control plane's network.
    pub(crate) fn connect(kubeconfig: &Path, namespace: &str) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build();
        let runtime = Arc::new(runtime.expect("start a runtime"));
        let file = Kubeconfig::read_from(kubeconfig).expect("read the lab's kubeconfig");
        let config = runtime.block_on(Config::from_custom_kubeconfig(
            file,
            &KubeConfigOptions::default(),
        ));
        let mut config = config.expect("use the lab's kubeconfig");
        config.proxy_url = None;
        // Retries would hide the 429 of a disruption budget.
        config.default_retry = false;
        Self::with(config, runtime, namespace)
    }

    fn with(config: Config, runtime: Arc<Runtime>, namespace: &str) -> Self {
        let client = runtime
            .block_on(async { Client::try_from(config.clone()) })
            .expect("make a client");
        Self {
            namespace: namespace.into(),
            config,
            client,
            runtime,
        }
    }

    /// The same client, for another namespace.
    #[must_use]
    pub fn within(&self, namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            ..self.clone()
        }
    }

    /// A client that has only this bearer token.
    #[must_use]
    pub fn with_token(&self, token: &str) -> Self {
        let mut config = self.config.clone();
        config.auth_info = AuthInfo {
            token: Some(token.to_owned().into()),
            ..AuthInfo::default()
        };
        Self::with(config, self.runtime.clone(), &self.namespace)
    }

    /// A client that impersonates `user`.
    #[must_use]
    pub fn as_user(&self, user: &str) -> Self {
        let mut config = self.config.clone();
        config.auth_info.impersonate = Some(user.into());
        Self::with(config, self.runtime.clone(), &self.namespace)
    }

    /// Runs asynchronous code, such as a watch, with kube's own client.
    pub fn block_on<F: Future>(&self, work: impl FnOnce(Client) -> F) -> F::Output {
        self.runtime
            .block_on(async { work(self.client.clone()).await })
    }

    /// Any request, answered as text. A `PATCH` is a JSON Patch if `body` is a list, else a merge patch.
    pub fn text(&self, method: &str, path: &str, body: Option<&Value>) -> Result<String, Refusal> {
        let content_type = match (method, body) {
            ("PATCH", Some(Value::Array(_))) => "application/json-patch+json",
            ("PATCH", _) => "application/merge-patch+json",
            _ => "application/json",
        };
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", content_type);
        let request = request.body(
            body.map(|body| body.to_string().into_bytes())
                .unwrap_or_default(),
        );
        let answer = self
            .runtime
            .block_on(self.client.request_text(request.expect("a valid request")));
        answer.map_err(|error| match error {
            kube::Error::Api(status) => Refusal {
                code: status.code,
                message: status.message,
            },
            other => Refusal {
                code: 0,
                message: other.to_string(),
            },
        })
    }

    /// Any request, answered as JSON.
    pub fn request(
        &self,
        method: &str,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Value, Refusal> {
        self.text(method, path, body)
            .map(|text| serde_json::from_str(&text).expect("a JSON answer"))
    }

    /// The path of an object. `name` may go on with a subresource or a query: `ada/status`.
    pub fn path(&self, kind: Kind, name: &str) -> String {
        format!("{}/{name}", kind.path(&self.namespace))
    }

    /// Creates an object, or says why not.
    pub fn try_create(&self, kind: Kind, object: &Value) -> Result<Value, Refusal> {
        self.request("POST", &kind.path(&self.namespace), Some(object))
    }

    /// Creates an object and returns it as stored.
    #[track_caller]
    pub fn create(&self, kind: Kind, object: &Value) -> Value {
        self.try_create(kind, object).expect("create an object")
    }

    /// What creating the object would store, admission included.
    pub fn dry_run(&self, kind: Kind, object: &Value) -> Result<Value, Refusal> {
        self.request(
            "POST",
            &format!("{}?dryRun=All", kind.path(&self.namespace)),
            Some(object),
        )
    }

    /// An object, if it exists.
    #[track_caller]
    pub fn get(&self, kind: Kind, name: &str) -> Option<Value> {
        match self.request("GET", &self.path(kind, name), None) {
            Err(Refusal { code: 404, .. }) => None,
            answer => Some(answer.expect("get an object")),
        }
    }

    /// The objects that match a label selector; all of them if it is empty.
    #[track_caller]
    pub fn list(&self, kind: Kind, selector: &str) -> Vec<Value> {
        let path = format!(
            "{}?labelSelector={}",
            kind.path(&self.namespace),
            selector.replace(' ', "+")
        );
        let mut list = self.request("GET", &path, None).expect("list objects");
        serde_json::from_value(list["items"].take()).unwrap_or_default()
    }

    /// Patches an object or its subresource, or says why not.
    pub fn try_patch(&self, kind: Kind, name: &str, patch: &Value) -> Result<Value, Refusal> {
        self.request("PATCH", &self.path(kind, name), Some(patch))
    }

    /// Patches an object or its subresource, and returns it as stored.
    #[track_caller]
    pub fn patch(&self, kind: Kind, name: &str, patch: &Value) -> Value {
        self.try_patch(kind, name, patch).expect("patch an object")
    }

    /// Changes a pod, which makes the kubelet refresh its volumes now, not in a minute.
    pub fn refresh_volumes(&self, pod: &str) {
        let poke = json!({"lab.invalid/poke": jiff::Timestamp::now().as_second().to_string()});
        // It may have just gone.
        _ = self.try_patch(POD, pod, &json!({"metadata": {"annotations": poke}}));
    }

    /// Deletes an object, and its dependants in the background. Does not wait.
    #[track_caller]
    pub fn delete(&self, kind: Kind, name: &str) {
        let options = json!({"propagationPolicy": "Background"});
        self.request("DELETE", &self.path(kind, name), Some(&options))
            .expect("delete an object");
    }

    /// Deletes a pod with another grace period; 0 is `--force`.
    #[track_caller]
    pub fn delete_pod_within(&self, name: &str, seconds: u32) {
        let options = json!({"gracePeriodSeconds": seconds});
        self.request("DELETE", &self.path(POD, name), Some(&options))
            .expect("delete a pod");
    }

    /// Evicts a pod, or says why not.
    pub fn try_evict(&self, name: &str) -> Result<Value, Refusal> {
        self.try_evict_with(name, "", &json!({}))
    }

    /// The same with a query, and with `changes` merged into the Eviction.
    pub fn try_evict_with(
        &self,
        name: &str,
        query: &str,
        changes: &Value,
    ) -> Result<Value, Refusal> {
        let mut eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        json_patch::merge(&mut eviction, changes);
        let path = self.path(POD, &format!("{name}/eviction{query}"));
        self.request("POST", &path, Some(&eviction))
    }

    /// Evicts a pod, as a drain does.
    #[track_caller]
    pub fn evict(&self, name: &str) {
        self.try_evict(name).expect("evict a pod");
    }

    /// The `/metrics` of one of Lastcall's own pods, through the API server.
    pub fn metrics(&self, pod: &str) -> Result<String, Refusal> {
        let proxy = format!("{pod}:8080/proxy/metrics");
        self.text("GET", &self.path(POD, &proxy), None)
    }

    /// Waits until the object exists and `holds`, and returns it.
    #[track_caller]
    pub fn wait_for(
        &self,
        kind: Kind,
        name: &str,
        what: &str,
        holds: impl Fn(&Value) -> bool,
    ) -> Value {
        eventually(&format!("{} {name}: {what}", kind.resource), || {
            self.get(kind, name).filter(&holds)
        })
    }

    /// Waits until this very object has gone; another of its name may be there.
    #[track_caller]
    pub fn wait_gone(&self, kind: Kind, object: &Value) {
        let name = object["metadata"]["name"]
            .as_str()
            .expect("an object with a name");
        eventually(&format!("{} {name} to go", kind.resource), || {
            self.get(kind, name)
                .is_none_or(|live| live["metadata"]["uid"] != object["metadata"]["uid"])
                .then_some(())
        });
    }
}
