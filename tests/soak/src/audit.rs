//! After the last fault: once things settle, is every status true and every terminal there once?

use std::thread::sleep;
use std::time::{Duration, Instant};

use lastcall_tests::{
    Api, BUSY, MANAGED_TERMINAL, OpenTerminal, POD, SERVING, condition, pods, processes,
    processes_in,
};
use serde_json::json;

use crate::jobs::ENDLESS;
use crate::terminals::{SERVER, Terminals, Worker, key_of};

/// A node's return, a lease's expiry and a few of the kubelet's pauses between restarts.
const SETTLING: Duration = Duration::from_secs(240);
/// All must be well this many times in a row, so that a lull is not taken for the end.
const CALM_LOOKS: usize = 5;

/// Waits until all is well, or returns what was still wrong when time ran out.
pub fn settle(api: &Api, terminals: &Terminals) -> Vec<String> {
    let (start, mut calm) = (Instant::now(), 0);
    loop {
        let workers = terminals.workers.iter().filter_map(|worker| {
            Some((
                &worker.name,
                check_worker(api, worker, terminals.protected).err()?,
            ))
        });
        let idlers = terminals
            .idlers
            .iter()
            .filter_map(|name| Some((name, check_idler(api, name).err()?)));
        let mut wrong: Vec<_> = workers
            .chain(idlers)
            .map(|(name, what)| format!("{name}: {what}"))
            .collect();
        let pods = api.list(POD, "").len();
        if pods != terminals.workers.len() {
            wrong.push(format!(
                "there are {pods} pods for {} running terminals",
                terminals.workers.len()
            ));
        }
        calm = if wrong.is_empty() { calm + 1 } else { 0 };
        if calm == CALM_LOOKS || !wrong.is_empty() && start.elapsed() > SETTLING {
            break if wrong.is_empty() {
                check_keys(api, terminals)
            } else {
                wrong
            };
        }
        sleep(Duration::from_secs(2));
    }
}

fn check_worker(api: &Api, worker: &Worker, protected: bool) -> Result<(), String> {
    let terminal = api
        .get(MANAGED_TERMINAL, &worker.name)
        .ok_or("the terminal is missing")?;
    let pod = api
        .get(POD, &worker.name)
        .filter(pods::is_ready)
        .ok_or("it has no ready pod")?;
    let status = &terminal["status"];
    let says = |kind| condition(&terminal, kind)["status"].as_str();
    let busy = if protected && !processes_in(&pod, ENDLESS).is_empty() {
        "True"
    } else {
        "False"
    };
    // From the machine's own process table: a forced pod's container can outlive its object.
    let servers = processes(SERVER, "environ", &worker.key).len();

    if status["phase"] != "Running"
        || status["podUID"] != pod["metadata"]["uid"]
        || [says(SERVING), says("Ready")] != [Some("True"); 2]
    {
        Err(format!("its pod is ready, but its status is {status}"))
    } else if says(BUSY) != Some(busy) {
        Err(format!(
            "Busy should be {busy}, and is {}",
            condition(&terminal, BUSY)
        ))
    } else if key_of(api, &terminal).as_ref() != Some(&worker.key) {
        Err("its API key has changed".into())
    } else if servers != 1 {
        Err(format!("{servers} servers run for it"))
    } else {
        Ok(())
    }
}

fn check_idler(api: &Api, name: &str) -> Result<(), String> {
    let terminal = api
        .get(MANAGED_TERMINAL, name)
        .ok_or("the terminal is missing")?;
    let is_down =
        terminal["status"]["phase"] == "Idle" && condition(&terminal, SERVING)["status"] == "False";
    is_down
        .then_some(())
        .ok_or_else(|| format!("it was idle, but its status is {}", terminal["status"]))
}

/// Last, since the command that it runs is activity.
fn check_keys(api: &Api, terminals: &Terminals) -> Vec<String> {
    let refused = terminals.workers.iter().filter_map(|worker| {
        let server = OpenTerminal::new(&api.wait_ready(&worker.name), &worker.key);
        let error = server
            .post("/execute?wait=0", &json!({"command": "true"}))
            .err()?;
        Some(format!(
            "{}: its server does not take the first API key: {error}",
            worker.name
        ))
    });
    refused.collect()
}
