//! Deleting a terminal in the foreground waits for its work.

use std::time::Duration;

use lastcall_tests::{Lab, MANAGED_TERMINAL, POD, pods, throughout};
use serde_json::json;

use crate::support::{Terminals, created_after, start_work, terminal, wait_cleared};

#[test]
fn a_terminal_deleted_in_the_foreground_stays_until_its_pod_has_gone() {
    let lab = Lab::shared("foreground");
    let spec = json!({"port": 8000, "apiKey": {"env": "KEY"}});
    lab.create(MANAGED_TERMINAL, &terminal("ada", &spec));
    let ada = lab.wait_phase("ada", "Running");
    start_work(&lab, "ada");

    lab.kubectl(&[
        "delete",
        "mterm/ada",
        "--cascade=foreground",
        "--wait=false",
    ]);

    let pod = lab.wait_for(POD, "ada", "being deleted", pods::is_stopping);
    throughout(
        Duration::from_secs(5),
        "the terminal waits for its busy pod",
        || {
            assert!(lab.get(POD, "ada").is_some(), "the work was cut short");
            lab.get(MANAGED_TERMINAL, "ada").is_some()
        },
    );

    // The container may stop before the command's exit is reported.
    let finish = ["exec", "ada", "--", "sh", "-c", "echo >/tmp/done"];
    lab.kubectl_command().args(finish).output().unwrap();
    lab.wait_gone(MANAGED_TERMINAL, &ada);
    assert_eq!(lab.get(POD, "ada"), None);
    wait_cleared(&lab, "ada", &[]);
    assert_eq!(created_after(&lab, POD, &pod, 1).len(), 0);
}
