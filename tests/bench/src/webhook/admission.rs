//! What a pod's creator waits for: a dry-run create through the API server.

use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use json_patch::Patch;
use lastcall_tests::{Kind, Lab, MUTATING_WEBHOOK, POD, eventually, pods};
use serde_json::{Map, Value, json};

use super::fixture::{self, Fixture};
use super::servers::Server;
use crate::measure::{Summary, millis, ratio};
use crate::row::Row;

const BETA: &str = "admissionregistration.k8s.io/v1beta1";
const POLICY: Kind = Kind::cluster(BETA, "mutatingadmissionpolicies");
const BINDING: Kind = Kind::cluster(BETA, "mutatingadmissionpolicybindings");

/// The label that picks the one mutator for a pod.
const MUTATOR: &str = "lab.invalid/mutator";

const ROUNDS: usize = 15;
const CREATES_PER_ROUND: usize = 60;

pub fn dry_run_create(lab: &Lab, fixture: &Fixture, servers: &[&Server], patch: &Patch) -> Row {
    register(lab, fixture, servers, patch);
    let names = ["none", "policy"].into_iter();
    let names: Vec<_> = names.chain(servers.iter().map(|it| it.name)).collect();
    let expected = injected(lab, "lastcall");
    for name in &names[1..] {
        assert_eq!(injected(lab, name), expected, "{name}'s pod");
    }

    let rounds: Vec<_> = (0..ROUNDS).map(|_| round(lab, &names)).collect();
    let column = |name: &str| names.iter().position(|it| *it == name).expect("a mutator");
    let p50 = |name: &str| Summary::of(rounds.iter().map(|round| round[column(name)]));
    let against = |name| ratio(&rounds, column("lastcall"), column(name));
    let (of_floor, of_policy) = (against("floor"), against("policy"));
    let each: Vec<_> = (names.iter().map(|name| format!("{name} {:.2}", p50(name)))).collect();
    let numbers: Map<_, _> = (names.iter().map(|&name| (name.into(), json!(p50(name))))).collect();
    Row {
        measure: "Dry-run create through the API server, p50",
        target: "within 1.05x of the canned floor; no slower than MutatingAdmissionPolicy",
        figure: format!(
            "{of_floor:.3} times the floor, {of_policy:.3} times the policy; in ms: {}",
            each.join(", ")
        ),
        met: Some(of_floor.median <= 1.05 && of_policy.median <= 1.0),
        numbers: json!({
            "p50_ms": numbers, "patch_operations": patch.len(),
            "lastcall_over_floor": of_floor, "lastcall_over_policy": of_policy,
        }),
    }
}

/// Each mutator's median. The order changes at each turn, so that none always follows a peer
/// that is still collecting its garbage.
fn round(lab: &Lab, names: &[&str]) -> Vec<f64> {
    let path = format!("{}?dryRun=All", POD.path(&lab.namespace));
    let mut samples = vec![Vec::new(); names.len()];
    let mut order: Vec<_> = (0..names.len()).collect();
    for turn in 0..CREATES_PER_ROUND {
        order.rotate_left(1);
        order.swap(0, turn % (names.len() - 1));
        for &n in &order {
            let (pod, start) = (pod_for(names[n]), Instant::now());
            lab.text("POST", &path, Some(&pod)).expect("admit the pod");
            samples[n].push(millis(start.elapsed()));
        }
    }
    (samples.into_iter().map(|all| Summary::of(all).median)).collect()
}

fn pod_for(mutator: &str) -> Value {
    let mut pod = fixture::pod();
    pod["metadata"]["labels"][MUTATOR] = mutator.into();
    pod
}

/// The spec that a mutator leaves, without the random end of the token volume's name.
fn injected(lab: &Lab, mutator: &str) -> String {
    let pod = eventually(&format!("{mutator} to inject"), || {
        let pod = lab.dry_run(POD, &pod_for(mutator)).expect("admit the pod");
        Some(pod).filter(pods::is_injected)
    });
    let token = pod["spec"]["volumes"][1]["name"].as_str();
    (pod["spec"].to_string()).replace(token.expect("a token volume"), "token")
}

/// The namespace owns what this makes, so it all goes when that does.
fn register(lab: &Lab, fixture: &Fixture, servers: &[&Server], patch: &Patch) {
    let namespace = lab.get(lastcall_tests::NAMESPACE, &lab.namespace);
    let owner = pods::owner_reference(&namespace.expect("the namespace"));
    let metadata = json!({"name": lab.namespace, "ownerReferences": [owner]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": lab.namespace}});
    let only = |name| json!({"matchLabels": {MUTATOR: name}});
    let rules = json!([{
        "operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"],
    }]);

    let entry = |server: &&Server| {
        json!({
            "name": format!("{}.bench.lab.invalid", server.name),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "reinvocationPolicy": "IfNeeded",
            "clientConfig": {"url": server.url, "caBundle": BASE64_STANDARD.encode(&fixture.certificate)},
            "rules": rules,
            "namespaceSelector": here,
            "objectSelector": only(server.name),
        })
    };
    let webhooks: Vec<_> = servers.iter().map(entry).collect();
    let configuration = json!({"metadata": metadata, "webhooks": webhooks});
    lab.create(MUTATING_WEBHOOK, &configuration);

    let policy = json!({"metadata": metadata, "spec": {
        "reinvocationPolicy": "IfNeeded",
        "matchConstraints": {"resourceRules": rules, "namespaceSelector": here, "objectSelector": only("policy")},
        "matchConditions": [{
            "name": "not-injected",
            "expression": "!object.spec.?initContainers.orValue([]).exists(c, c.name == 'lastcall')",
        }],
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": cel_patch(patch)}}],
    }});
    lab.try_create(POLICY, &policy)
        .expect("THIS NEEDS a lab with MutatingAdmissionPolicy turned on, as `make bench` starts");
    let binding = json!({"metadata": metadata, "spec": {"policyName": lab.namespace}});
    lab.create(BINDING, &binding);
}

/// Our own patch as a constant, which is the least work that a policy could do.
fn cel_patch(patch: &Patch) -> String {
    let operation = |operation| {
        let operation = json!(operation);
        let (op, at, value) = (&operation["op"], &operation["path"], &operation["value"]);
        format!("JSONPatch{{op: {op}, path: {at}, value: {}}}", cel(value))
    };
    let operations: Vec<_> = patch.iter().map(operation).collect();
    format!("[{}]", operations.join(", "))
}

/// Plain maps in `dyn()`: a list of typed objects panics the API server's handler in 1.34.
fn cel(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(cel).collect();
            format!("dyn([{}])", items.join(", "))
        }
        Value::Object(members) => {
            let member = |(key, value)| format!("{}: {}", json!(key), cel(value));
            let members: Vec<_> = members.iter().map(member).collect();
            format!("dyn({{{}}})", members.join(", "))
        }
        scalar => format!("dyn({scalar})"),
    }
}
