//! An idle pod of any shape stops as its plain twin does, by any route.
//!
//! The default deadline is twice the tests' patience, so a pod that sits it out fails them.
//! How close the two are is a benchmark.

use std::thread;
use std::time::Duration;

use lastcall_tests::twins::shapes::{self, IDLE, OWN_GRACE, Shape, beside, hooked, running};
use lastcall_tests::twins::{self, BOTH, INJECTED, ROUTES, Route, hook_warnings};
use lastcall_tests::{BUSY, Lab, POD, eventually};
use serde_json::json;

use crate::pair::{keeping, start};

const KILLED: i32 = 137;

#[test]
fn each_shape_stops_as_its_twin_does_after_a_delete_an_eviction_and_a_failed_probe() {
    let lab = &Lab::shared("stop-shapes");
    lab.script("images", &["inits"]);
    thread::scope(|scope| {
        for route in ROUTES {
            scope.spawn(move || {
                for shape in shapes::all() {
                    compare(lab, &shape, route);
                }
            });
        }
    });
}

fn compare(lab: &Lab, shape: &Shape, route: Route) {
    let [plain, injected] = twins::stop(lab, shape, route);
    let name = &injected.name;
    assert_eq!(injected.exit_codes, plain.exit_codes, "{name}");
    if injected.exit_codes.contains(&KILLED.into()) {
        let least = Duration::from_secs(OWN_GRACE);
        assert!(injected.took >= least, "killed early: {injected:?}");
    }
    let fails = matches!(shape.name, "failing-hook" | "stuck-hook");
    let expected = ["FailedPreStopHook"].repeat(fails.into());
    for twin in [&plain.name, name] {
        eventually(&format!("the warnings {expected:?} on {twin}"), || {
            let mut warnings = hook_warnings(lab, twin);
            // A probe goes on failing.
            warnings.dedup();
            (warnings == expected).then_some(())
        });
    }
}

#[test]
fn the_pods_own_hooks_have_all_of_a_short_grace_period() {
    let lab = Lab::shared("stop-short");
    // Longer than the three quarters that are left to a hook after a wait for work.
    let saving = |file: &str| {
        let script = format!("sleep 19; touch /kept/$(hostname)-{file}");
        let handler = json!({"exec": {"command": ["sh", "-c", script]}});
        keeping(&lab, hooked(running(IDLE), &handler))
    };
    let [(terminal, kept), (companion, _)] = ["terminal", "companion"].map(saving);
    let pods = start(&lab, &beside(terminal, companion));
    lab.wait_reason(POD, INJECTED, BUSY, "Idle");

    for name in BOTH {
        lab.delete_pod_within(name, 24);
    }
    for (name, pod) in BOTH.iter().zip(&pods) {
        lab.wait_gone(POD, pod);
        let saved = ["terminal", "companion"].map(|it| kept.join(format!("{name}-{it}")).exists());
        assert_eq!(saved, [true; 2], "{name}");
    }
}
