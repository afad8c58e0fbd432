//! Times a change with a watch, since polling would add its interval and its load to the figure.

use std::time::{Duration, Instant};

use futures::{AsyncBufReadExt, StreamExt};
use lastcall_tests::{Api, Kind, PATIENCE};
use serde_json::Value;

/// Runs `act`, and returns how long after its start a watch event on the object first satisfies `holds`.
pub fn time_until(
    api: &Api,
    kind: Kind,
    name: &str,
    act: impl FnOnce() + Send,
    holds: impl Fn(&Value) -> bool,
) -> Duration {
    // From the cache: without a version, a watch on a quiet kind can time out waiting for etcd.
    let path = format!(
        "{}?watch=true&resourceVersion=0&fieldSelector=metadata.name={name}",
        kind.path(&api.namespace)
    );
    let request = http::Request::get(path)
        .body(Vec::new())
        .expect("a valid request");
    std::thread::scope(|scope| {
        api.block_on(async |client| {
            let mut events = std::pin::pin!(
                client
                    .request_stream(request)
                    .await
                    .expect("start a watch")
                    .lines()
            );
            // The watch holds a connection. Without another, the time would include our own handshake.
            client.apiserver_version().await.expect("open a connection");
            let start = Instant::now();
            scope.spawn(act);
            loop {
                let line = tokio::time::timeout(PATIENCE, events.next())
                    .await
                    .expect("the change came in time");
                let line = line.expect("the watch is open").expect("read the watch");
                if holds(&serde_json::from_str(&line).expect("an event")) {
                    return start.elapsed();
                }
            }
        })
    })
}
