//! What a review costs the server: CPU and memory, and how both grow with its size.

use lastcall_tests::Lab;
use serde_json::{Value, json};

use super::fixture::{Fixture, REVIEW, encoded};
use super::servers::Server;
use crate::measure::{Summary, memory as status, ratio};
use crate::row::Row;

const ROUNDS: usize = 15;
const CLIENTS: u32 = 8;

/// `servers` is Lastcall, the floor, OPA and kopf.
pub fn cpu(fixture: &Fixture, servers: [&Server; 4]) -> Row {
    // About a second of work for each.
    let counts = [8000, 8000, 640, 160];
    let round = || -> [f64; 4] {
        std::array::from_fn(|n| servers[n].cpu_per_review(fixture, REVIEW, counts[n], CLIENTS))
    };
    let _warm_up = round();
    let rounds: Vec<_> = (0..ROUNDS).map(|_| round()).collect();
    let [ours, floor, opa, kopf] = [0, 1, 2, 3].map(|n| Summary::of(rounds.iter().map(|r| r[n])));
    let (of_floor, opa_times) = (ratio(&rounds, 0, 1), ratio(&rounds, 2, 0));
    let bytes = encoded(&fixture.review).len();
    Row {
        measure: "Webhook CPU per review, with metrics on, under hey",
        target: "at most 2x the canned floor, and 1/25 of OPA's",
        figure: format!(
            "{of_floor:.2} times the floor, and OPA {opa_times:.1} times ours; for {bytes} bytes, in ms: \
             Lastcall {ours:.3}, floor {floor:.3}, OPA {opa:.2}, kopf {kopf:.2}"
        ),
        met: Some(of_floor.median <= 2.0 && opa_times.median >= 25.0),
        numbers: json!({
            "review_bytes": bytes,
            "lastcall_over_floor": of_floor,
            "opa_over_lastcall": opa_times,
            "cpu_ms": {"lastcall": ours, "floor": floor, "opa": opa, "kopf": kopf},
        }),
    }
}

/// Their peaks, after the load.
pub fn memory(servers: [&Server; 4]) -> Row {
    let [ours, floor, opa, kopf] = servers.map(|server| status(server.pid(), "VmHWM"));
    Row {
        measure: "Webhook memory under that load",
        target: "at most 12 MiB resident",
        figure: format!(
            "{ours:.1} MiB at its peak; floor {floor:.1}, OPA {opa:.0}, kopf {kopf:.0}"
        ),
        met: Some(ours <= 12.0),
        numbers: json!({"peak_mib": {"lastcall": ours, "floor": floor, "opa": opa, "kopf": kopf}}),
    }
}

/// Makes a pod larger by just under a number of bytes.
type Growth = fn(&mut Value, usize);

/// One long string, which is skipped.
fn annotation(pod: &mut Value, bytes: usize) {
    pod["metadata"]["annotations"]["padding"] = "x".repeat(bytes).into();
}

/// Many containers with many variables, which are read.
fn containers(pod: &mut Value, bytes: usize) {
    let mut container = pod["spec"]["containers"][0].clone();
    container["name"] = "more-0000".into();
    let count = bytes / (container.to_string().len() + 1);
    let all = pod["spec"]["containers"].as_array_mut().expect("a list");
    all.extend((0..count).map(|n| {
        container["name"] = format!("more-{n:04}").into();
        container.clone()
    }));
}

pub fn linearity(lab: &Lab, fixture: &Fixture) -> Row {
    let shapes: [(_, Growth); 2] = [("one string", annotation), ("containers", containers)];
    let (mut figures, mut numbers, mut met) = (Vec::new(), json!({}), true);
    for (shape, grow) in shapes {
        let sizes = [1, 2, 4, 8].map(|mib| at_size(lab, fixture, grow, mib));
        let [(least_cpu, least_memory), .., (most_cpu, most_memory)] = sizes;
        met &= most_cpu.median <= 2.0 * least_cpu.median && most_memory <= 2.0 * least_memory;
        figures.push(format!(
            "{shape}: {least_cpu:.2} then {most_cpu:.2} ms, \
             {least_memory:.1} then {most_memory:.1} MiB"
        ));
        numbers[shape] = json!({
            "review_mib": [1, 2, 4, 8],
            "cpu_ms_per_mib": sizes.map(|(cpu, _)| cpu),
            "peak_growth_mib_per_mib": sizes.map(|(_, memory)| memory),
        });
    }
    Row {
        measure: "Webhook time and memory for each MiB of review, at 1 MiB and at the limit of 8",
        target: "linear: at the limit, at most 2x the cost per MiB (quadratic would be 8x)",
        figure: figures.join("; "),
        met: Some(met),
        numbers,
    }
}

/// A new process's CPU and peak growth, for each MiB of a review of `mib`.
fn at_size(lab: &Lab, fixture: &Fixture, grow: Growth, mib: usize) -> (Summary, f64) {
    let mut review = fixture.review.clone();
    let room = (mib << 20) - encoded(&review).len() - 64;
    grow(&mut review["request"]["object"], room);
    fixture.write("large.json", &encoded(&review));

    let server = Server::lastcall(lab, fixture);
    let mut usual = server.patch(fixture);
    // Full annotations leave no room for the link's address.
    if review["request"]["object"]["metadata"]["annotations"]["padding"].is_string() {
        (usual.0).retain(|change| !change.path().as_str().ends_with("~1link"));
    }
    let before = status(server.pid(), "VmHWM");
    let mut large = server.patch_for(fixture, "large.json");
    // The containers after the first get hooks of their own.
    large.0.retain(|change| {
        let container = change.path().as_str().strip_prefix("/spec/containers/");
        container.is_none_or(|path| path.starts_with("0/"))
    });
    assert_eq!(large, usual);
    let round = |_| server.cpu_per_review(fixture, "large.json", 8, 1) / mib as f64;
    let cpu = Summary::of((0..3).map(round));
    (cpu, (status(server.pid(), "VmHWM") - before) / mib as f64)
}
