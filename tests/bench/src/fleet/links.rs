//! What the links of a whole fleet cost the controller, and how soon they come back.
//!
//! Each simulated agent has its own pod's token and TLS connection, and an agent's pauses and limits.

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use lastcall_api::Busy;
use lastcall_api::link::{
    ACK_TIMEOUT, Address, Down, HEARTBEAT, HELLO_TIMEOUT, Hello, LONGEST_PAUSE, Look, Up,
};
use lastcall_daemon::rate_limit::Backoff;
use lastcall_tests::link::{self, Lines};
use lastcall_tests::{
    Api, BUSY, Lab, MANAGED_TERMINAL, POD, eventually_within, pods, processes_in, reason,
};
use rustix::process::{Pid, Signal, kill_process};
use serde::Serialize;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{sleep, timeout, timeout_at};

use super::{AT_REST, api_server_process, controller_process, metric, set_replicas};
use crate::measure::{cpu_time, memory, millicores};
use crate::row::Row;

const LONG: Duration = Duration::from_secs(600);

/// The ready replicas, as the Service would offer them.
type Endpoints = watch::Receiver<Vec<Address>>;

/// Where the time goes after a replica's loss, in seconds and in requests.
#[derive(Debug, Default, Serialize)]
struct Relink {
    left_service: f64,
    half_linked: f64,
    all_linked: f64,
    api_server_cpu: f64,
    controller_cpu: f64,
    simulated_agents_cpu: f64,
    /// Any more than there are agents were in vain.
    token_reviews: f64,
    other_requests: f64,
}

/// The fleet must be at rest under one replica that has no link. `meanwhile` runs while all are linked.
pub fn run(lab: &Lab, fleet: &[(Api, String)], meanwhile: impl FnOnce()) -> Row {
    let without = memory(controller_process(lab), "RssAnon");
    let (endpoints, offered) = watch::channel(Vec::new());
    let agents = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build();
    let agents = agents.expect("start a runtime");
    for (api, name) in fleet {
        let pod = api.get(POD, name).expect("a simulated pod");
        let hello = Arc::new(link::hello(&pod, &api.link_token(&pod)));
        agents.spawn(simulate(hello, offered.clone()));
    }

    lab.chart(&["--set=controller.replicas=1"]);
    let first = controller_process(lab);
    let address = fleet[0].0.wait_link_address(&fleet[0].1);
    let offer = || {
        let ready = lab.controllers().into_iter().filter(pods::is_ready);
        endpoints.send_replace(ready.map(|it| link::through(&it, &address)).collect());
        endpoints.borrow().len()
    };
    offer();
    for (api, name) in fleet {
        eventually_within(LONG, "an agent's word in its status", || {
            (api.get(MANAGED_TERMINAL, name)).filter(|it| reason(it, BUSY) == "Idle")
        });
    }
    eventually_within(LONG, "the controller to rest", || {
        let before = requests(lab);
        thread::sleep(HEARTBEAT);
        (requests(lab) - before < 1.0).then_some(())
    });
    let count = lab.controllers_count("lastcall_links ");
    assert_eq!(count, fleet.len() as u64);

    let requests_before = requests(lab);
    let cpu = millicores(&[first], 2 * AT_REST)[0];
    let requests_at_rest = requests(lab) - requests_before;
    let each = (memory(first, "RssAnon") - without) * 1024.0 / count as f64;
    let peak = memory(first, "VmHWM");
    meanwhile();
    let relink = lose_replica(lab, first, count, offer);
    let relinked = relink.all_linked;

    Row {
        measure: "Controller with 5,000 agents' links",
        target: "at most 20 KiB each, no API request at rest, all linked again within 30 s of a replica's loss",
        figure: format!(
            "{each:.1} KiB each, and a peak of {peak:.0} MiB; at rest {requests_at_rest} requests and {cpu:.0} millicores; \
             linked again {relinked:.1} s after the leader, which had them all, froze: {relink:.1?}"
        ),
        met: Some(each <= 20.0 && requests_at_rest == 0.0 && relinked <= 30.0),
        numbers: json!({
            "links": count, "kib_each": each, "peak_resident_mib": peak, "millicores_at_rest": cpu,
            "requests_at_rest": requests_at_rest, "relink_seconds": relinked, "relink": relink,
        }),
    }
}

/// Freezes the `first` replica, which closes no socket, and times until a second has all links.
fn lose_replica(lab: &Lab, first: u32, count: u64, offer: impl Fn() -> usize) -> Relink {
    set_replicas(lab, 2);
    let second = (lab.wait_controllers(2).into_iter())
        .find(|pod| processes_in(pod, "/lastcall-controller") != [first])
        .expect("a second replica");
    let programs = [
        api_server_process(lab),
        processes_in(&second, "/lastcall-controller")[0],
        std::process::id(),
    ];
    let second = second["metadata"]["name"].as_str().expect("a name");
    // Time for its own list of the pods.
    thread::sleep(AT_REST);

    let first = first.try_into().ok().and_then(Pid::from_raw);
    let first = first.expect("a process id");
    let (reviews_before, requests_before) = (reviews(lab), requests(lab));
    let (lost, cpu_before) = (Instant::now(), programs.map(cpu_time));
    kill_process(first, Signal::STOP).expect("freeze the replica");
    let mut relink = Relink::default();
    eventually_within(LONG, "all links on the second replica", || {
        thread::sleep(Duration::from_millis(350));
        if offer() > 1 {
            relink.left_service = lost.elapsed().as_secs_f64();
        }
        let metrics = lab.within("lastcall-system").metrics(second).ok()?;
        let mut lines = metrics.lines();
        let linked =
            lines.find_map(|line| line.strip_prefix("lastcall_links ")?.parse::<u64>().ok())?;
        if linked < count / 2 {
            relink.half_linked = lost.elapsed().as_secs_f64();
        }
        (linked == count).then_some(())
    });
    relink.all_linked = lost.elapsed().as_secs_f64();
    let used = |n: usize| {
        cpu_time(programs[n])
            .saturating_sub(cpu_before[n])
            .as_secs_f64()
    };
    (
        relink.api_server_cpu,
        relink.controller_cpu,
        relink.simulated_agents_cpu,
    ) = (used(0), used(1), used(2));
    relink.token_reviews = reviews(lab) - reviews_before;
    relink.other_requests = requests(lab) - requests_before - relink.token_reviews;
    let _already_gone = kill_process(first, Signal::KILL);
    relink
}

/// The API server's count of everyone's requests about terminals and their tokens, less watches.
fn requests(lab: &Lab) -> f64 {
    requests_about(lab, &["pods", "managedterminals", "events", "tokenreviews"])
}

fn reviews(lab: &Lab) -> f64 {
    requests_about(lab, &["tokenreviews"])
}

fn requests_about(lab: &Lab, resources: &[&str]) -> f64 {
    metric(lab, "apiserver_request_total", |line| {
        let is_about = |resource| line.contains(&format!(",resource=\"{resource}\""));
        resources.iter().any(is_about) && !line.contains("verb=\"WATCH\"")
    })
}

async fn simulate(hello: Arc<Hello>, mut endpoints: Endpoints) {
    let new_backoff = || Backoff::up_to(LONGEST_PAUSE, LONGEST_PAUSE);
    let mut backoff = new_backoff();
    loop {
        let Ok(address) = (endpoints.wait_for(|all| !all.is_empty()).await).map(|all| {
            let [random, ..] = RandomState::new().hash_one(()).to_le_bytes();
            all[usize::from(random) % all.len()].clone()
        }) else {
            return;
        };
        if let Ok(Ok((lines, Down::Ack))) =
            timeout(HELLO_TIMEOUT, link::open(&address, &hello)).await
        {
            let Err(_lost) = beat(lines).await;
            backoff = new_backoff();
        }
        sleep(backoff.next(false)).await;
    }
}

async fn beat(mut lines: Lines) -> io::Result<Infallible> {
    let word = link::word(Busy::Idle);
    loop {
        lines.send(&word).await?;
        timeout(ACK_TIMEOUT, lines.receive::<Down>()).await??;
        let next = tokio::time::Instant::now() + HEARTBEAT;
        while let Ok(heard) = timeout_at(next, lines.receive::<Down>()).await {
            if matches!(heard?, Down::Look) {
                let idle = Look {
                    programs: Some(Vec::new()),
                    own_grace: Some(30),
                };
                lines.send(&Up::Looked(idle)).await?;
            }
        }
    }
}
