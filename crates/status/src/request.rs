//! Single requests to the API server, each bounded in time.
//!
//! `kube::Api` has no timeout, cannot ask for strict validation on a create, and needs a Rust type
//! for each kind.

use std::time::Duration;

use http::Request;
use http::header::CONTENT_TYPE;
use http::request::Builder;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Client;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use crate::error::{Cause, Error};
use crate::target::Target;

/// Longer than an admission webhook's default of 10 s, so that the API server's account of a
/// webhook that hangs reaches the status. Far below a grace period.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";
pub(crate) const JSON_PATCH: &str = "application/json-patch+json";

pub(crate) fn patch(path: &str, manager: &str, format: &str) -> Builder {
    Request::patch(format!("{path}?fieldManager={manager}")).header(CONTENT_TYPE, format)
}

pub(crate) fn post(uri: String) -> Builder {
    Request::post(uri).header(CONTENT_TYPE, JSON)
}

impl Target {
    /// The resource that `owner` names, with its plural asked of the API server.
    pub async fn discover(
        client: &Client,
        namespace: &str,
        owner: &OwnerReference,
    ) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct List {
            resources: Vec<Resource>,
        }
        #[derive(Deserialize)]
        struct Resource {
            name: String,
            kind: String,
        }

        let action = "look up the kind of";
        let unknown = Self::new(namespace, owner, "");
        let list: List = unknown
            .send(
                client,
                action,
                Request::get(unknown.group_path()),
                String::new(),
            )
            .await?;
        let found = list
            .resources
            .iter()
            .find(|r| r.kind == owner.kind && !r.name.contains('/'));
        let found = found.ok_or_else(|| unknown.error(action, Cause::NoSuchKind))?;
        Ok(Self::new(namespace, owner, &found.name))
    }

    /// The live object, as much of it as `T` keeps, or `None` if no object has this name.
    /// The caller compares UIDs.
    pub async fn get<T: DeserializeOwned>(&self, client: &Client) -> Result<Option<T>, Error> {
        match self
            .send(client, "read", Request::get(self.path()), String::new())
            .await
        {
            Err(error) if error.code() == Some(404) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// The few objects of its kind and namespace that a label `selector` picks.
    pub async fn list<T: DeserializeOwned>(
        &self,
        client: &Client,
        selector: &str,
    ) -> Result<Vec<T>, Error> {
        #[derive(Deserialize)]
        struct List<T> {
            items: Vec<T>,
        }
        let selector =
            percent_encoding::utf8_percent_encode(selector, percent_encoding::NON_ALPHANUMERIC);
        let request = Request::get(format!(
            "{}?labelSelector={selector}",
            self.collection_path()
        ));
        let list: List<T> = self.send(client, "list", request, String::new()).await?;
        Ok(list.items)
    }

    /// Creates it from JSON. A misspelt field is refused, where by default it would be dropped.
    pub async fn create<T: DeserializeOwned>(
        &self,
        client: &Client,
        manager: &str,
        object: String,
    ) -> Result<T, Error> {
        let uri = format!(
            "{}?fieldManager={manager}&fieldValidation=Strict",
            self.collection_path()
        );
        self.send(client, "create", post(uri), object).await
    }

    /// Applies a merge patch. A `metadata.resourceVersion` or `metadata.uid` in it is a precondition.
    pub async fn merge<T: DeserializeOwned>(
        &self,
        client: &Client,
        manager: &str,
        body: &Value,
    ) -> Result<T, Error> {
        let request = patch(&self.path(), manager, MERGE_PATCH);
        self.send(client, "change", request, body.to_string()).await
    }

    /// Applies a JSON Patch. A `test` in it that does not hold gives the code 422.
    pub async fn edit(
        &self,
        client: &Client,
        manager: &str,
        operations: &Value,
    ) -> Result<IgnoredAny, Error> {
        let request = patch(&self.path(), manager, JSON_PATCH);
        self.send(client, "change", request, operations.to_string())
            .await
    }

    /// Applies a strategic merge patch to a built-in kind, which merges owners by UID.
    pub async fn merge_lists(
        &self,
        client: &Client,
        manager: &str,
        body: &Value,
    ) -> Result<IgnoredAny, Error> {
        let request = patch(&self.path(), manager, STRATEGIC_PATCH);
        self.send(client, "change", request, body.to_string()).await
    }

    /// Applies a strategic merge patch to a built-in kind's status, which merges conditions by type.
    pub async fn merge_status(
        &self,
        client: &Client,
        manager: &str,
        body: &Value,
    ) -> Result<IgnoredAny, Error> {
        let request = patch(&self.status_path(), manager, STRATEGIC_PATCH);
        self.send(client, "write the status of", request, body.to_string())
            .await
    }

    /// Sets fields of a custom resource's status, whatever else has changed there.
    pub async fn merge_fields<T: DeserializeOwned>(
        &self,
        client: &Client,
        manager: &str,
        fields: serde_json::Map<String, Value>,
    ) -> Result<T, Error> {
        let request = patch(&self.status_path(), manager, MERGE_PATCH);
        let body = json!({"status": fields}).to_string();
        self.send(client, "write the status of", request, body)
            .await
    }

    /// Deletes the object with this UID, and its dependents in the background. It is no error if
    /// that object is gone, whatever has its name now.
    pub async fn delete(&self, client: &Client, grace_seconds: Option<u32>) -> Result<(), Error> {
        let options = json!({
            "preconditions": {"uid": self.uid},
            "propagationPolicy": "Background",
            "gracePeriodSeconds": grace_seconds,
        });
        let request = Request::delete(self.path()).header(CONTENT_TYPE, JSON);
        match self
            .send::<IgnoredAny>(client, "delete", request, options.to_string())
            .await
        {
            Err(error) if !error.is_outdated() => Err(error),
            _ => Ok(()),
        }
    }

    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        client: &Client,
        action: &'static str,
        request: Builder,
        body: String,
    ) -> Result<T, Error> {
        let answer = async {
            let request = request
                .body(body.into_bytes())
                .map_err(kube::Error::HttpError)?;
            // `Client::request` would log all of an answer that does not decode, secrets included.
            serde_json::from_str(&client.request_text(request).await?)
                .map_err(kube::Error::SerdeError)
        };
        match tokio::time::timeout(REQUEST_TIMEOUT, answer).await {
            Ok(answer) => answer.map_err(|error| self.failed(action, error)),
            Err(_) => Err(self.error(action, Cause::Timeout)),
        }
    }
}
