//! A terminal's spec has a size limit, and no stored terminal, however large, hurts another.

use std::collections::BTreeMap;
use std::thread;

use lastcall_tests::{
    Api, Lab, MANAGED_TERMINAL, NAMESPACE, POD, SERVICE_ACCOUNT, VALIDATING_POLICY_BINDING,
    eventually, pods, reason,
};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::support::{Terminals, assert_keeps_pod, message, terminal, text, uid, unplaced};

const KIB: usize = 1024;
/// The most that etcd takes in one request, by default.
const STORAGE_LIMIT: usize = 1536 * KIB;
/// Leaves room for the rest of the object, and for a status.
const LARGEST: usize = STORAGE_LIMIT - 8 * KIB;
const BINDING: &str = "lastcall-terminal-size";
const CONTROLLERS: &str = "app.kubernetes.io/component=controller";

/// What takes the most memory to decode, for its size.
fn small_maps(bytes: usize) -> Value {
    let item = json!({"a": {"a": {"a": {}}}});
    let count = bytes / (item.to_string().len() + 1);
    vec![item; count].into()
}

/// Lists in lists, far deeper than a JSON parser follows by default. A string makes up the size,
/// since the API server times out on a megabyte of such lists.
fn deep_lists(bytes: usize) -> Value {
    let deep = (0..400).fold(json!([]), |inner, _| Value::Array(vec![inner]));
    Value::Array(vec![deep, "x".repeat(bytes - KIB / 2).into()])
}

/// A map of many keys that start with `prefix`, of about this size as JSON. The keys are long,
/// since the API server times out on a hundred thousand short ones.
fn many_keys(prefix: &str, value: &Value, bytes: usize) -> Value {
    let key = |number: usize| format!("{prefix}{number:060}");
    let each = json!({key(0): value}).to_string().len() - 1;
    let entries = (0..bytes / each).map(|number| (key(number), value.clone()));
    entries.collect::<Map<_, _>>().into()
}

/// The part of a spec that puts `ballast` in a field which no pod has.
fn carrying(ballast: &Value) -> Value {
    json!({"template": {"spec": {"ballast": ballast}}})
}

/// Creates a terminal, and returns the size of what was stored, which may be too deep to parse.
#[track_caller]
fn store(api: &Api, terminal: &Value) -> usize {
    let path = MANAGED_TERMINAL.path(&api.namespace);
    api.text("POST", &path, Some(terminal)).unwrap().len()
}

/// Stores a terminal so large that no status fits beside it.
fn store_brimful(api: &Api, name: &str) {
    let stored = (LARGEST..STORAGE_LIMIT).rev().step_by(256).any(|bytes| {
        let full = terminal(name, &carrying(&"x".repeat(bytes).into()));
        api.try_create(MANAGED_TERMINAL, &full).is_ok()
    });
    assert!(stored);
}

/// A terminal with nothing but its status.
fn status_only(api: &Api, name: &str) -> Value {
    let stored = api.text("GET", &api.path(MANAGED_TERMINAL, name), None);
    let stored = stored.unwrap();
    let fields: BTreeMap<&str, &RawValue> = serde_json::from_str(&stored).unwrap();
    json!({"status": fields.get("status")})
}

/// The controller's replicas, none of which may restart.
struct Replicas {
    system: Api,
    restarts: BTreeMap<String, Value>,
}

impl Replicas {
    fn now(lab: &Lab) -> Self {
        let system = lab.within("lastcall-system");
        let restarts = (system.list(POD, CONTROLLERS).iter())
            .map(|pod| (uid(pod).into(), container(pod)["restartCount"].clone()))
            .collect();
        Self { system, restarts }
    }

    /// As [`eventually`], but fails as soon as a replica has restarted.
    #[track_caller]
    fn wait<T>(&self, what: &str, mut look: impl FnMut() -> Option<T>) -> T {
        eventually(what, || {
            let found = look();
            for pod in self.system.list(POD, CONTROLLERS) {
                let (now, before) = (container(&pod), self.restarts.get(uid(&pod)));
                assert!(
                    now["restartCount"].as_u64() <= before.map_or(Some(0), Value::as_u64),
                    "a replica restarted ({}) during the wait for {what}",
                    now["lastState"]["terminated"]["reason"]
                );
            }
            found
        })
    }

    /// Creates an ordinary terminal, and waits until it runs.
    fn assert_serve(&self, lab: &Lab, name: &str) {
        lab.create(MANAGED_TERMINAL, &terminal(name, &json!({})));
        self.wait(&format!("{name} to run"), || {
            (status_only(lab, name)["status"]["phase"] == "Running").then_some(())
        });
    }

    /// Deletes the replicas, and waits for new ones, which list every terminal afresh.
    fn replace(&self) {
        let old = self.system.list(POD, CONTROLLERS);
        for pod in &old {
            self.system.delete(POD, text(&pod["metadata"]["name"]));
        }
        self.wait("new replicas", || {
            let all = self.system.list(POD, CONTROLLERS);
            (all.len() == old.len() && all.iter().all(pods::is_ready)).then_some(())
        });
    }
}

fn container(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

/// A second namespace, which asks for an approval. When this is dropped, the terminals of both
/// are deleted before the next test can meet them, and the chart is as it was.
struct Stage<'a> {
    lab: &'a Lab,
    gated: Api,
}

impl<'a> Stage<'a> {
    fn new(lab: &'a Lab) -> Self {
        let gated = lab.within(&format!("{}-gated", lab.namespace));
        let metadata = json!({"name": gated.namespace, "labels": {"lastcall.dev/approvals": "1"}});
        lab.create(NAMESPACE, &json!({"metadata": metadata}));
        eventually("the namespace", || gated.get(SERVICE_ACCOUNT, "default"));
        Self { lab, gated }
    }

    /// Lets large terminals in, as before there was a limit.
    fn lift_limit(&self) {
        let lab = self.lab;
        if lab.get(VALIDATING_POLICY_BINDING, BINDING).is_some() {
            lab.delete(VALIDATING_POLICY_BINDING, BINDING);
        }
        eventually("the limit to be lifted", || admits_large(lab).then_some(()));
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        let Self { lab, gated } = self;
        for namespace in [&lab.namespace, &gated.namespace] {
            let _ = lab.text("DELETE", &MANAGED_TERMINAL.path(namespace), None);
        }
        let _ = lab.text("DELETE", &lab.path(NAMESPACE, &gated.namespace), None);
        if thread::panicking() {
            // A replica that has crashed would sit out the kubelet's backoff.
            let replicas = format!(
                "{}?labelSelector={CONTROLLERS}",
                POD.path("lastcall-system")
            );
            let _ = lab.text("DELETE", &replicas, None);
            lab.try_chart(&[]);
        }
    }
}

fn admits_large(api: &Api) -> bool {
    let large = terminal("probe", &carrying(&"x".repeat(300 * KIB).into()));
    api.dry_run(MANAGED_TERMINAL, &large).is_ok()
}

#[test]
fn a_spec_over_the_limit_is_refused_and_a_large_real_one_is_served() {
    let lab = Lab::shared("size");
    let mut ada = terminal("ada", &json!({}));
    ada["spec"]["template"]["spec"]["containers"][0]["env"] = (0..100)
        .map(|number| json!({"name": format!("SETTING_{number}"), "value": "x".repeat(KIB)}))
        .collect();
    lab.create(MANAGED_TERMINAL, &ada);
    lab.wait_phase("ada", "Running");

    let assert_refused = |what: &str, method: &str, path: String, body: Value| {
        let answer = lab.text(method, &format!("{path}?dryRun=All"), Some(&body));
        let said = answer.map_or_else(|refusal| refusal.message, |_| "admitted".into());
        assert!(said.contains("256 KiB"), "{method} of {what}: {said}");
    };
    let over = || "x".repeat(260 * KIB).into();
    for (what, ballast) in [
        ("one string", over()),
        ("characters of two bytes", "é".repeat(130 * KIB).into()),
        ("deep lists", deep_lists(260 * KIB)),
        // Measuring these must not run out of the policy's budget, whose refusal explains nothing.
        ("small maps", small_maps(LARGEST)),
    ] {
        let path = MANAGED_TERMINAL.path(&lab.namespace);
        assert_refused(what, "POST", path, terminal("bob", &carrying(&ballast)));
    }
    let path = lab.path(MANAGED_TERMINAL, "ada");
    assert_refused(
        "one string",
        "PATCH",
        path,
        json!({"spec": carrying(&over())}),
    );
}

#[test]
fn twenty_terminals_just_under_the_limit_hurt_nobody() {
    let lab = Lab::exclusive("size");
    let (_stage, replicas) = (Stage::new(&lab), Replicas::now(&lab));
    let spec = carrying(&small_maps(240 * KIB));
    let names: Vec<_> = (0..20).map(|number| format!("large-{number}")).collect();
    for name in &names {
        store(&lab, &terminal(name, &spec));
    }

    // The API server refuses their pods for the unknown field.
    for name in &names {
        let failed = replicas.wait(&format!("{name} to fail"), || {
            Some(status_only(&lab, name)).filter(|large| large["status"]["phase"] == "Error")
        });
        assert_eq!(reason(&failed, "Ready"), "Invalid", "{failed}");
    }
    replicas.replace();
    replicas.assert_serve(&lab, "bystander");
}

#[test]
fn twenty_stored_terminals_of_the_largest_size_hurt_nobody_and_can_be_shrunk_or_deleted() {
    let lab = Lab::exclusive("size");
    let (stage, replicas) = (Stage::new(&lab), Replicas::now(&lab));
    let (open, gated): (&Api, _) = (&lab, &stage.gated);
    lab.create(MANAGED_TERMINAL, &terminal("grown", &json!({})));
    let grown = lab.wait_phase("grown", "Running");

    stage.lift_limit();
    let maps = carrying(&small_maps(LARGEST));
    let mut request = maps.clone();
    request["requester"] = "admin".into();
    let deep = carrying(&deep_lists(LARGEST));
    let string = carrying(&"x".repeat(LARGEST).into());
    let mut too_large = Vec::new();
    for (api, prefix, spec, count) in [
        // Few of these, since each version of one costs the API server itself over 100 MB.
        (open, "maps", &maps, 1),
        (gated, "unapproved", &request, 1),
        (open, "deep", &deep, 1),
        (open, "text", &string, 13),
    ] {
        for name in (0..count).map(|number| format!("{prefix}-{number}")) {
            assert!(store(api, &terminal(&name, spec)) > LARGEST - KIB);
            // One at a time: a busy API server finishes none of several such writes before they time out.
            let refused = replicas.wait(&format!("{name} to be refused"), || {
                Some(status_only(api, &name)).filter(|large| reason(large, "Ready") == "TooLarge")
            });
            assert_eq!(refused["status"]["phase"], "Error");
            assert!(message(&refused).contains("256 KiB"), "{refused}");
            too_large.push((api, name));
        }
    }
    // The limit is on the spec, so these two are within it.
    let fields = json!({
        "manager": "tests", "operation": "Update", "apiVersion": MANAGED_TERMINAL.api_version,
        "fieldsType": "FieldsV1", "fieldsV1": many_keys("f:", &json!({}), LARGEST),
    });
    for (name, field, bulk) in [
        (
            "labels",
            "labels",
            many_keys("k", &"v".repeat(63).into(), LARGEST),
        ),
        ("fields", "managedFields", json!([fields])),
    ] {
        let mut bulky = unplaced(terminal(name, &json!({})));
        bulky["metadata"][field] = bulk;
        assert!(store(&lab, &bulky) > LARGEST, "{name}");
    }
    store_brimful(&lab, "brimful");
    let path = lab.path(MANAGED_TERMINAL, "grown");
    lab.text("PATCH", &path, Some(&json!({"spec": string})))
        .unwrap();
    replicas.assert_serve(&lab, "bystander");
    lab.chart(&[]);

    replicas.replace();
    replicas.assert_serve(&lab, "latecomer");
    assert_keeps_pod(&lab, &grown);
    for (api, name) in too_large.iter().chain([&(open, "brimful".into())]) {
        assert!(api.get(POD, name).is_none(), "{name} has a pod");
    }

    eventually("the limit to be back", || {
        (!admits_large(&lab)).then_some(())
    });
    // This takes a finalizer off the large object, which is an update that the policy must allow.
    lab.kubectl(&[
        "delete",
        "mterm/text-0",
        "--cascade=foreground",
        "--timeout=120s",
    ]);
    for name in ["text-1", "grown"] {
        let shrunk = lab.edit(name, &carrying(&Value::Null));
        replicas.wait(&format!("{name} to be served"), || {
            let status = status_only(&lab, name)["status"].take();
            let seen = status["observedGeneration"] == shrunk["metadata"]["generation"];
            (seen && status["phase"] == "Running").then_some(())
        });
    }
    assert_keeps_pod(&lab, &grown);
}
