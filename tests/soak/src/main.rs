//! The fault run: terminals of each kind run jobs under a seeded series of faults, and what
//! happened is judged against Lastcall's promises.
#![expect(
    clippy::expect_used,
    clippy::indexing_slicing,
    reason = "a run that cannot be set up must stop"
)]

mod culler;
mod evictors;
mod faults;
mod observer;
mod protections;
mod record;
mod settling;
mod story;
mod terminals;
mod users;
mod verdict;

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use clap::Parser;
use lastcall_tests::{Lab, eventually, pods};

use crate::faults::Injector;
use crate::protections::Protection;
use crate::record::{CULL_AFTER, Recorder};
use crate::verdict::{Promise, Ruling, Verdict};

/// A run of so many faults must have put every promise to the test.
const FULL_RUN: usize = 200;

/// Runs on the running lab, and exits with 1 if a promise is broken.
#[derive(Parser)]
struct Flags {
    /// How many faults. Eleven are enough for one of each kind.
    #[arg(long, default_value_t = FULL_RUN)]
    faults: usize,
    /// Fixes the faults, their targets and the jobs' lengths. How they interleave is still up to the machine.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// For how many seconds the API server is out, once in the run
    #[arg(long, default_value_t = 150)]
    outage: u64,
    /// Turns off a protection, to show that the run can fail
    #[arg(long, default_value_if("unprotected", "true", "wait"))]
    without: Option<Protection>,
    /// The same as `--without wait`
    #[arg(long)]
    unprotected: bool,
}

/// Ends the threads that run beside the faults, also when the main one panics.
struct Done<'a>(&'a AtomicBool);

impl Drop for Done<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn main() -> ExitCode {
    let flags = Flags::parse();
    let lab = Lab::exclusive("soak");
    protections::install(&lab, flags.without);
    let (verdict, has_drained) = run(&lab, &flags);

    let mut failures = Vec::new();
    println!(
        "{:<15} {:>6} {:>8} {:>7}",
        "Promise", "kept", "excused", "broken"
    );
    for promise in Promise::ALL {
        let tally = verdict.of_promise(promise);
        let (name, broken) = (format!("{promise:?}"), tally.broken.len());
        println!(
            "{name:<15} {:>6} {:>8} {broken:>7}",
            tally.kept, tally.excused
        );
        failures.extend(tally.broken.iter().map(|it| format!("BROKEN {name}: {it}")));
        if flags.faults >= FULL_RUN && tally.kept <= tally.excused {
            failures.push(format!("UNPROVEN {name}: too few cases had no excuse"));
        }
    }
    if !has_drained || verdict.of_promise(Promise::OutcomeIsTrue).kept == 0 {
        failures.push("UNPROVEN: no drain cordoned its node, or no stop had an outcome".into());
    }
    for failure in &failures {
        println!("{failure}");
    }
    let (faults, seed) = (flags.faults, flags.seed);
    println!(
        "{faults} faults with seed {seed}: {} failures",
        failures.len()
    );
    for &promise in flags.without.map_or(&[][..], Protection::keeps) {
        let count = verdict.of_promise(promise).broken.len();
        println!("Without that protection, {promise:?} was broken {count} times");
    }
    ExitCode::from(u8::from(!failures.is_empty()))
}

/// Also returns whether a drain got as far as cordoning its node.
fn run(lab: &Lab, flags: &Flags) -> (Verdict, bool) {
    let terminals = &terminals::start(lab);
    let recorder = &Recorder::start();
    let mut random = fastrand::Rng::with_seed(flags.seed);
    let (left, settled) = (&AtomicBool::new(false), &AtomicBool::new(false));

    let (has_drained, states) = thread::scope(|scope| {
        let (working, _watching) = (Done(left), Done(settled));
        scope.spawn(|| observer::observe(lab, terminals, recorder, settled));
        scope.spawn(|| observer::observe_routes(lab, recorder, settled));
        let mut people = vec![scope.spawn(|| culler::cull(lab, terminals, recorder, left))];
        for terminal in terminals {
            let random = random.fork();
            people.push(scope.spawn(move || users::work(lab, terminal, recorder, random, left)));
        }
        for terminal in terminals {
            eventually("each terminal's first pod", || {
                terminal.pod(recorder).filter(pods::is_ready)
            });
        }
        // So that even a short run puts the cullers to the test, wherever its first drain falls.
        thread::sleep(Duration::from_secs_f64(CULL_AFTER + 5.0));
        let injector = Injector {
            lab,
            terminals,
            recorder,
            outage: Duration::from_secs(flags.outage),
        };
        let has_drained = injector.run(flags.faults, &mut random);
        drop(working);
        for person in people {
            person.join().expect("a user's thread");
        }
        (has_drained, settling::settle(lab, terminals, recorder))
    });

    observer::read_events(lab, recorder);
    let record = recorder.open();
    let mut verdict = Verdict::of(&record);
    for uid in &verdict.failed_pods {
        let life = &record.lives[uid];
        println!("What happened to pod {} ({uid}):", life.name);
        println!("{}", story::tell(uid, life, &record.troubles).join("\n"));
    }
    for (terminal, state) in states {
        let ruling = state.map_or_else(Ruling::Broken, |()| Ruling::Kept);
        verdict.add(Promise::StatusIsTrue, terminal, ruling);
    }
    (verdict, has_drained)
}
