//! What the agent costs a pod, and how soon it speaks.

use std::thread;
use std::time::Duration;

use lastcall_tests::{EVENT, Lab, POD, SERVING, TERMINAL, condition, pods, processes_in};
use serde_json::{Value, json};

use crate::measure::{Summary, memory, millicores, millis};
use crate::row::Row;
use crate::watch::time_until;

/// Long enough to hold one of the API server's bookmarks, which come about once a minute.
const AT_REST: Duration = Duration::from_secs(65);
const CHURN: usize = 1000;
/// Terminals that are started together, to be deleted one by one.
const BATCH: usize = 20;
/// With one batch of quiet terminals, the fewest that have a 99th percentile of their own.
const NEW_BATCHES: usize = 4;
/// By then an agent has closed its spare connection, and the API server has forgotten its token,
/// as for any terminal that has been in use for a while.
const QUIET: Duration = Duration::from_secs(95);
const PAIRS: usize = 21;

pub fn run() -> Vec<Row> {
    let lab = Lab::exclusive("bench-agent");
    vec![
        footprint(&lab),
        delete_to_status(&lab),
        start_and_stop(&lab),
    ]
}

/// Starts Terminals whose agents have rights, and waits for their reports.
fn start_terminals(lab: &Lab, names: &[String]) -> Vec<Value> {
    let pods = names
        .iter()
        .map(|name| lab.create(POD, &lab.with_rights(lab.terminal(name, pods::busybox("")))));
    let pods = pods.collect();
    for name in names {
        lab.wait_reason(TERMINAL, name, SERVING, "Ready");
    }
    pods
}

fn footprint(lab: &Lab) -> Row {
    let pod = start_terminals(lab, &["rest".into()]).remove(0);
    lab.wait_log("rest-pod", "lastcall", "linked to the controller");
    let agent = processes_in(&pod, "/lastcall-agent")[0];
    let churn = |round: usize| {
        for n in 0..CHURN {
            lab.patch(
                POD,
                "rest-pod",
                &json!({"metadata": {"labels": {"churn": format!("{round}-{n}")}}}),
            );
        }
        memory(agent, "RssAnon")
    };
    let writes = || (lab.get(TERMINAL, "rest"), lab.list(EVENT, "").len());

    let (first, second) = (churn(1), churn(2));
    thread::sleep(Duration::from_secs(2));
    let before = writes();
    let cpu = millicores(&[agent], AT_REST)[0];
    let silent = writes() == before;
    let (private, resident) = (memory(agent, "RssAnon"), memory(agent, "VmRSS"));
    lab.delete(TERMINAL, "rest");
    lab.wait_gone(POD, &pod);

    Row {
        measure: "Agent",
        target: "at most 1 MiB private and 6 MiB resident, flat under churn; at rest, no writes and under 0.1 millicore",
        figure: format!(
            "{private:.2} MiB private, {resident:.2} MiB resident; {first:.2} then {second:.2} MiB private after each {CHURN} \
             changes to its pod; at rest {} and {cpu:.3} millicores",
            if silent { "no writes" } else { "WRITES" },
        ),
        met: Some(
            private <= 1.0 && resident <= 6.0 && second <= first * 1.05 && silent && cpu < 0.1,
        ),
        numbers: json!({
            "private_mib": private, "resident_mib": resident, "private_after_churn_mib": [first, second],
            "millicores_at_rest": cpu, "silent_at_rest": silent,
        }),
    }
}

fn delete_to_status(lab: &Lab) -> Row {
    let batch = |prefix: &str, wait| -> Vec<f64> {
        let names: Vec<_> = (0..BATCH).map(|n| format!("{prefix}-{n}")).collect();
        let pods = start_terminals(lab, &names);
        thread::sleep(wait);
        let time = |(name, pod): (&String, Value)| {
            let delete = || lab.delete(POD, &format!("{name}-pod"));
            let is_false =
                |event: &Value| condition(&event["object"], SERVING)["status"] == "False";
            let took = time_until(lab, TERMINAL, name, delete, is_false);
            lab.wait_gone(POD, &pod);
            millis(took)
        };
        names.iter().zip(pods).map(time).collect()
    };
    let quiet = batch("quiet", QUIET);
    let new = (0..NEW_BATCHES).flat_map(|n| batch(&format!("new{n}"), Duration::ZERO));
    let all = Summary::of(new.chain(quiet.iter().copied()));
    let quiet = Summary::of(quiet);
    Row {
        measure: "Delete to Serving=False on the resource",
        target: "p99 under 100 ms",
        figure: format!(
            "p99 {:.0} ms; median {all:.0} ms over {} deletes, and {quiet:.0} ms over the {} after {QUIET:?} of quiet",
            all.p99, all.samples, quiet.samples,
        ),
        met: Some(all.p99 < 100.0),
        numbers: json!({"millis": all, "after_quiet_millis": quiet}),
    }
}

/// The time from creation to Ready, and from deletion to gone, in milliseconds.
fn life(lab: &Lab, pod: &Value) -> (f64, f64) {
    let name = pod["metadata"]["name"].as_str().expect("a name");
    let start = time_until(
        lab,
        POD,
        name,
        || drop(lab.create(POD, pod)),
        |event| pods::is_ready(&event["object"]),
    );
    let stop = time_until(
        lab,
        POD,
        name,
        || lab.delete(POD, name),
        |event| event["type"] == "DELETED",
    );
    (millis(start), millis(stop))
}

fn start_and_stop(lab: &Lab) -> Row {
    lab.wait_until_addressing();
    let mut ours = lab.with_rights(pods::busybox("ours"));
    ours["spec"]["nodeName"] = "node1".into();
    let mut idle = ours.clone();
    idle["metadata"] = json!({"name": "idle"});
    let mut sidecar = idle["spec"]["containers"][0].clone();
    sidecar["name"] = "sidecar".into();
    sidecar["restartPolicy"] = "Always".into();
    idle["spec"]["initContainers"] = json!([sidecar]);
    idle["spec"]["containers"][0]["lifecycle"] =
        json!({"preStop": {"exec": {"command": ["true"]}}});

    // The kubelet looks at its containers once a second. Two pods that live side by side meet the
    // same ticks, so the difference within a pair is far steadier than either time.
    let pairs: Vec<_> = (0..PAIRS)
        .map(|pair| {
            let [first, second] = if pair % 2 == 0 {
                [&ours, &idle]
            } else {
                [&idle, &ours]
            };
            let (first, second) = thread::scope(|scope| {
                let first = scope.spawn(|| life(lab, first));
                let second = life(lab, second);
                (first.join().expect("time a pod"), second)
            });
            if pair % 2 == 0 {
                (first, second)
            } else {
                (second, first)
            }
        })
        .collect();
    let start = Summary::of(pairs.iter().map(|(ours, idle)| ours.0 - idle.0));
    let stop = Summary::of(pairs.iter().map(|(ours, idle)| ours.1 - idle.1));
    let idle_start = Summary::of(pairs.iter().map(|(_, idle)| idle.0));
    let idle_stop = Summary::of(pairs.iter().map(|(_, idle)| idle.1));
    Row {
        measure: "Start and idle stop of a pod",
        target: "within 100 ms of a pod whose sidecar and hook do nothing",
        figure: format!(
            "start {start:.0} ms and stop {stop:.0} ms longer than that pod's {:.0} and {:.0} ms, over {PAIRS} pairs",
            idle_start.median, idle_stop.median,
        ),
        met: Some(start.median <= 100.0 && stop.median <= 100.0),
        numbers: json!({
            "extra_start_millis": start, "extra_stop_millis": stop,
            "baseline_start_millis": idle_start, "baseline_stop_millis": idle_stop,
        }),
    }
}
