//! What agents' watches cost the API server. Each is a connection of its own, as an agent's is.

use std::thread;
use std::time::Duration;

use lastcall_tests::{Api, Lab, POD, processes};
use rustix::process::{Resource, getrlimit, setrlimit};
use serde_json::json;

use crate::measure::{cpu_time, memory, millicores, millis};
use crate::row::Row;

/// Holds a round of bookmarks, which the API server sends each watch about once a minute.
const AT_REST: Duration = Duration::from_secs(65);

/// Opens a watch on each pod, as its agent would.
pub fn run(lab: &Lab, pods: &[(Api, String)]) -> Row {
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files).expect("allow a file for each watch");
    // Not its parent `unshare`, nor the API server of another lab.
    let ours = processes(
        &format!("{}/ca.crt", lab.dir.display()),
        "comm",
        "kube-apiserver",
    );
    let server = ours[0];

    let cpu_before = millicores(&[server], AT_REST)[0];
    let (resident_before, time_before) = (memory(server, "VmRSS"), cpu_time(server));
    let watches = lab.block_on(async |client| {
        let mut watches = Vec::new();
        for (api, pod) in pods {
            let path = format!(
                "{}?watch=true&resourceVersion=0&allowWatchBookmarks=true&fieldSelector=metadata.name={pod}",
                POD.path(&api.namespace)
            );
            let request = http::Request::get(path)
                .body(Vec::new())
                .expect("a valid request");
            watches.push(client.request_stream(request).await.expect("start a watch"));
        }
        watches
    });
    let count = watches.len() as f64;
    let opening = millis(cpu_time(server).saturating_sub(time_before)) / count;
    thread::sleep(Duration::from_secs(5));
    let cpu = millicores(&[server], AT_REST)[0] - cpu_before;
    let resident = memory(server, "VmRSS") - resident_before;
    // What closing them frees. Over the minutes since they opened, other things have moved too.
    let live_with = live_memory(lab);
    drop(watches);
    thread::sleep(Duration::from_secs(5));
    let live = live_with - live_memory(lab);

    Row {
        measure: "API server's cost of agents' watches",
        target: "none; the sizing table rests on it",
        figure: format!(
            "{count} watches: {live:.0} MiB more live memory ({:.0} KiB each), {resident:.0} MiB more resident, \
             {cpu:.1} millicores more than {cpu_before:.0} at rest, {opening:.1} ms of CPU to open each",
            live * 1024.0 / count,
        ),
        met: None,
        numbers: json!({
            "watches": count, "live_mib": live, "resident_mib": resident, "extra_millicores": cpu,
            "millicores_without": cpu_before, "cpu_to_open_millis": opening,
        }),
    }
}

/// The API server's heap and stacks after a collection, in MiB. Its resident size follows the
/// collector's moods, and says little over a minute.
fn live_memory(lab: &Lab) -> f64 {
    let collect = || {
        lab.text("GET", "/debug/pprof/heap?gc=1&debug=1", None)
            .expect("profile the API server's heap")
    };
    // Go's pools of buffers outlive one collection.
    collect();
    let profile = collect();
    let bytes = |field: &str| -> f64 {
        let value = profile
            .lines()
            .find_map(|line| line.strip_prefix(field)?.split(' ').next()?.parse().ok());
        value.expect("a figure in the heap profile")
    };
    (bytes("# HeapAlloc = ") + bytes("# Stack = ")) / 1024.0 / 1024.0
}
