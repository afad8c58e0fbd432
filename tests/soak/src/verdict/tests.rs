use lastcall_api::reason::OutcomeReason::OutcomeUnknown;

use super::Promise::{
    CullerSpares, DrainWaits, HoldIsBounded, NoHarm, OutcomeIsTrue, StopIsBounded, WorkFinishes,
};
use super::*;
use crate::record::Stop;

/// Asked at 100 s, held until 120 s, and cut at its deadline.
fn drained() -> Life {
    Life {
        name: "ada".into(),
        node: "node1".into(),
        is_injected: true,
        jobs: vec![job(80.0..135.0, 90.0)],
        first_asked: Some(100.0),
        held: vec![100.0..119.0; 2],
        stop: Some(Stop {
            began: 120.0..120.5,
            disruption: Some(Disruption::Eviction),
            processes: Vec::new(),
            ended: 136.0,
            gone: Some(137.0),
        }),
        outcomes: vec![DeadlineReached],
        ..Life::default()
    }
}

fn job(ran: Span, length: Seconds) -> Job {
    let finished = ran.end - ran.start >= length;
    Job {
        ran,
        length,
        finished,
    }
}

fn stop(life: &mut Life) -> &mut Stop {
    life.stop.as_mut().unwrap()
}

fn broken(life: Life, trouble: Option<Trouble>) -> Vec<Promise> {
    let record = Record {
        lives: [("uid".into(), life)].into(),
        troubles: Vec::from_iter(trouble.map(|it| (it, 110.0..111.0))),
        ..Record::default()
    };
    let tallies = Verdict::of(&record).tallies.into_iter();
    let broken = tallies.filter(|(_, tally)| !tally.broken.is_empty());
    broken.map(|(promise, _)| promise).collect()
}

#[test]
fn a_bounded_hold_and_a_cut_that_is_told_break_nothing() {
    assert_eq!(broken(drained(), None), []);
}

#[test]
fn each_fault_breaks_its_own_promise_unless_the_run_took_away_what_that_needs() {
    type Row = (Promise, fn(&mut Life), Option<Trouble>);
    let no_agent = || Some(Trouble::NoAgent("uid".into()));
    let unplugged = || Some(Trouble::Unplugged("node1".into()));
    #[rustfmt::skip]
    let rows: [Row; 16] = [
        (WorkFinishes, |it| it.jobs = vec![job(100.0..118.0, 18.0), job(119.0..121.0, 8.0)], None),
        (StopIsBounded, |it| stop(it).ended = 170.0, unplugged()),
        (StopIsBounded, |it| stop(it).gone = None, None),
        (DrainWaits, |it| it.first_asked = Some(115.0), no_agent()),
        (DrainWaits, |it| it.first_asked = Some(115.0), Some(Trouble::NoRoute("node1".into()))),
        (HoldIsBounded, |it| it.held.push(90.0..119.0), Some(Trouble::Uncordon("node1".into()))),
        (HoldIsBounded, |it| it.jobs = vec![job(124.0..135.0, 90.0)], no_agent()),
        (CullerSpares, |it| (it.kind, it.culls) = (Kind::Requesting, vec![119.0]), unplugged()),
        (CullerSpares, |it| (it.kind, it.culls) = (Kind::Stamping, vec![119.0]), no_agent()),
        (CullerSpares, |it| (it.kind, it.first_asked) = (Kind::Dozing, None), None),
        (OutcomeIsTrue, |it| it.outcomes = vec![WorkFinished], None),
        (OutcomeIsTrue, |it| it.jobs = vec![job(80.0..121.0, 41.0)], None),
        (OutcomeIsTrue, |it| it.outcomes = vec![OutcomeUnknown], no_agent()),
        (NoHarm, |it| it.first_asked = None, Some(Trouble::Unplugged("node1".into()))),
        (NoHarm, |it| it.has_restarted = true, None),
        (NoHarm, |it| it.name = IDLER.into(), None),
    ];
    for (row, (promise, spoil, excuse)) in rows.into_iter().enumerate() {
        let mut life = drained();
        spoil(&mut life);
        assert_eq!(broken(life.clone(), None), [promise], "row {row}");
        for anothers in [Trouble::NoAgent, Trouble::NoRoute] {
            let anothers = Some(anothers("other".into()));
            assert_eq!(broken(life.clone(), anothers), [promise], "row {row}");
        }
        let expected = Vec::from_iter(excuse.is_none().then_some(promise));
        assert_eq!(broken(life, excuse.or(no_agent())), expected, "row {row}");
    }
}

#[test]
fn a_taint_explains_a_stop_only_if_the_run_had_silenced_the_node() {
    let outage = || Some(Trouble::NoApiServer);
    for (disruption, at, trouble, expected) in [
        (Some(Disruption::Taint), 400.0, outage(), None),
        (Some(Disruption::Taint), 400.0, None, Some(NoHarm)),
        (Some(Disruption::Taint), 600.0, outage(), Some(NoHarm)),
        (None, 400.0, outage(), Some(NoHarm)),
    ] {
        let life = Life {
            jobs: vec![job(80.0..90.0, 10.0)],
            stop: Some(Stop {
                began: at..at,
                disruption,
                gone: Some(at),
                ..Stop::default()
            }),
            ..Life::default()
        };
        assert_eq!(
            broken(life, trouble),
            Vec::from_iter(expected),
            "{disruption:?} at {at} s"
        );
    }
}
