//! Who gets a link, and what a link may cost. The tests stand in for the agent of a pod that never runs.

use std::net::TcpStream;
use std::time::Duration;

use lastcall_api::Busy;
use lastcall_api::link::{Address, Down, Hello, MAX_LINE, Up};
use lastcall_tests::link::{self, Lines, hello};
use lastcall_tests::{
    BUSY, Lab, PATIENCE, POD, condition, eventually, pods, takes_at_least, throughout,
};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::support::text;

/// A pod whose agent never runs, and the address of each replica.
fn stand_in(lab: &Lab, name: &str) -> (Value, Vec<Address>) {
    let mut pod = pods::busybox(name);
    pod["spec"]["schedulingGates"] = json!([{"name": "lab.invalid/never"}]);
    let pod = lab.create(POD, &pod);
    let address = lab.wait_link_address(name);
    let replicas = lab.wait_controllers(2);
    let addresses = replicas.iter().map(|it| link::through(it, &address));
    (pod, addresses.collect())
}

fn answer(lab: &Lab, address: &Address, hello: &Hello) -> Down {
    lab.block_on(|_| link::open(address, hello)).unwrap().1
}

/// A replica may not have seen the pod yet.
fn linked(lab: &Lab, address: &Address, pod: &Value) -> Lines {
    let hello = hello(pod, &lab.link_token(pod));
    eventually("a link", || {
        let (lines, answer) = lab.block_on(|_| link::open(address, &hello)).ok()?;
        (answer == Down::Ack).then_some(lines)
    })
}

fn next(lab: &Lab, lines: &mut Lines) -> Option<Down> {
    lab.block_on(async |_| timeout(PATIENCE, lines.receive()).await.unwrap().ok())
}

fn say(lab: &Lab, lines: &mut Lines, programs: &[&str]) {
    let programs = programs.iter().map(|&name| name.into()).collect();
    let word = link::word(Busy::Working(programs));
    lab.block_on(|_| lines.send(&word)).unwrap();
    assert_eq!(next(lab, lines), Some(Down::Ack));
}

fn refused(why: &str) -> Down {
    Down::Refused { why: why.into() }
}

#[test]
fn only_a_pods_own_token_for_our_audience_opens_its_link() {
    let lab = Lab::shared("trust-tokens");
    let (ada, addresses) = stand_in(&lab, "ada");
    let (bob, _) = stand_in(&lab, "bob");
    let address = &addresses[0];
    linked(&lab, address, &ada);

    let invalid = refused("the token is not valid for the link");
    for (token, expected) in [
        (
            lab.link_token(&bob),
            &refused("the token is not this pod's"),
        ),
        (lab.pod_token(&ada, None), &invalid),
        (lab.pod_token(&ada, Some("sts.example")), &invalid),
        (String::new(), &invalid),
    ] {
        assert_eq!(answer(&lab, address, &hello(&ada, &token)), *expected);
    }

    let token = lab.link_token(&ada);
    let at_api = lab.with_token(&token).request("GET", "/api", None);
    assert_eq!(at_api.unwrap_err().code, 401);
    assert_eq!(
        answer(&lab, address, &Hello::Replica { token }),
        refused("the token is not the controller's")
    );
}

#[test]
fn a_deleted_pods_token_does_not_speak_for_its_namesake() {
    let lab = Lab::shared("trust-namesake");
    let (old, addresses) = stand_in(&lab, "ada");
    let (address, token) = (&addresses[0], lab.link_token(&old));
    let mut lines = linked(&lab, address, &old);
    lab.delete_pod_within("ada", 0);
    eventually("the old link to hear of it", || {
        (next(&lab, &mut lines).unwrap() == Down::Gone).then_some(())
    });
    let (new, _) = stand_in(&lab, "ada");
    linked(&lab, address, &new);

    let as_new = answer(&lab, address, &hello(&new, &token));
    assert!(matches!(as_new, Down::Refused { .. }), "{as_new:?}");
    assert_eq!(answer(&lab, address, &hello(&old, &token)), Down::Gone);
    say(&lab, &mut lines, &["ghost"]);
    throughout(Duration::from_secs(2), "the namesake has no Busy", || {
        condition(&lab.get(POD, "ada").unwrap(), BUSY).is_null()
    });
}

#[test]
fn any_replica_takes_a_word_and_what_it_says_stays_short_text() {
    let lab = Lab::shared("trust-text");
    let (pod, addresses) = stand_in(&lab, "ada");
    for (address, first) in addresses.iter().zip(["one", "two"]) {
        let long = "x".repeat(300);
        let programs = [
            [first, "\u{1b}[2Jclear\nline"].as_slice(),
            &[long.as_str(); 20],
        ]
        .concat();
        let mut lines = linked(&lab, address, &pod);
        say(&lab, &mut lines, &programs);
        let pod = lab.wait_for(POD, "ada", first, |pod| {
            text(&condition(pod, BUSY)["message"]).contains(first)
        });
        let message = text(&condition(&pod, BUSY)["message"]);
        assert!(
            message.len() < 400 && !message.contains(char::is_control),
            "{message}"
        );
    }
}

#[test]
fn a_pod_has_one_link_to_a_replica_at_a_bounded_rate_and_size() {
    let lab = Lab::shared("trust-bounds");
    let (pod, addresses) = stand_in(&lab, "ada");
    let mut first = linked(&lab, &addresses[0], &pod);
    let mut second = linked(&lab, &addresses[0], &pod);
    // A link that had only been idle would still take a word.
    let _ = lab.block_on(|_| first.send(&Up::Ask));
    assert_eq!(next(&lab, &mut first), None);

    takes_at_least(Duration::from_secs(6), "a flood", || {
        (0..18).for_each(|n| say(&lab, &mut second, &[&n.to_string()]));
    });

    let long = json!({"up": "new", "padding": "x".repeat(MAX_LINE)});
    let _ = lab.block_on(|_| second.send(&long));
    assert_eq!(next(&lab, &mut second), None);
}

#[test]
fn connections_that_never_say_who_they_are_keep_no_agent_out() {
    let lab = Lab::exclusive("trust-strangers");
    let (pod, addresses) = stand_in(&lab, "ada");
    let connect = |_| TcpStream::connect(addresses[0].address).unwrap();
    let strangers: Vec<_> = (0..600).map(connect).collect();

    linked(&lab, &addresses[0], &pod);
    for stranger in strangers {
        stranger.set_read_timeout(Some(PATIENCE)).unwrap();
        assert_eq!(stranger.peek(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn the_users_container_gets_no_token() {
    let lab = Lab::shared("trust-user");
    lab.start(&pods::busybox("ada"));
    lab.wait_reason(POD, "ada", BUSY, "Idle");
    // Every token starts so.
    let search = "grep -rls eyJhbGci /.lastcall/*.json /run /var /tmp /proc/[0-9]*/environ; \
                  find / -name '*token*' ! -path '/proc/*' ! -path '/sys/*' 2>/dev/null; true";
    assert_eq!(lab.exec("ada", &["sh", "-c", search]), "");
}
