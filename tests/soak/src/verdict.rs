//! Judges the [`Record`] against Lastcall's promises. No I/O.
//!
//! Some promises need a part that the run itself has broken: the gate fails open when it cannot
//! ask an agent. Such a case is *excused*, and counted, so that a run cannot pass on excuses alone.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use lastcall_api::reason::OutcomeReason::{
    self, DeadlineReached, StoppedIdle, WorkFinished, WorkKilled,
};

use crate::record::{
    CULL_AFTER, DEADLINE, Disruption, HOLD, Job, Kind, Life, Record, Seconds, Span, Trouble,
};
use crate::terminals::IDLER;

/// For a loaded kubelet to start the hook and to stop the containers.
const STOPPING: Seconds = 25.0;
/// For a kubelet to find its connection dead and make another, or for agents to find a new leader.
const RECONNECTING: Seconds = 45.0;
/// For the first word of new work to arrive.
const NOTICING: Seconds = 15.0;
/// For how long Kubernetes leaves a pod, by default, on a node that it takes for lost.
const TOLERATED: Seconds = 300.0;
/// Between an answer and its effect.
const LAG: Seconds = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    /// A job that fits the deadline, and ran before its pod's stop, finishes.
    WorkFinishes,
    /// On a live node a pod's containers do not outstay its deadline, and the pod goes.
    StopIsBounded,
    /// A busy pod is not evicted before its hold is over.
    DrainWaits,
    /// A hold ends with the work, or at its bound.
    HoldIsBounded,
    /// Busy work is not culled.
    CullerSpares,
    /// Each stop has an outcome, and it is what happened.
    OutcomeIsTrue,
    /// Once things settle, each status is true and each terminal is there once.
    StatusIsTrue,
    /// No pod is refused, restarted, stopped or started but at someone's wish.
    NoHarm,
}

impl Promise {
    pub const ALL: [Self; 8] = [
        Self::WorkFinishes,
        Self::StopIsBounded,
        Self::DrainWaits,
        Self::HoldIsBounded,
        Self::CullerSpares,
        Self::OutcomeIsTrue,
        Self::StatusIsTrue,
        Self::NoHarm,
    ];
}

#[derive(Debug, PartialEq, Eq)]
pub enum Ruling {
    Kept,
    Excused,
    Broken(String),
}

/// The cases of one promise.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub kept: usize,
    pub excused: usize,
    pub broken: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Verdict {
    tallies: BTreeMap<Promise, Tally>,
    /// The UIDs of the pods to which a promise was broken.
    pub failed_pods: BTreeSet<String>,
}

impl Verdict {
    pub fn of(record: &Record) -> Self {
        let mut verdict = Self::default();
        for (uid, life) in &record.lives {
            let troubles = &record.troubles;
            let case = Case {
                uid,
                life,
                troubles,
            };
            let subject = format!("pod {} ({uid}) on {}", life.name, life.node);
            for (promise, ruling) in case.rulings() {
                if matches!(ruling, Ruling::Broken(_)) {
                    verdict.failed_pods.insert(uid.clone());
                }
                verdict.add(promise, &subject, ruling);
            }
        }
        for refusal in &record.admissions {
            let ruling = refusal.clone().map_or(Ruling::Kept, Ruling::Broken);
            verdict.add(Promise::NoHarm, "a new pod, with the webhook down", ruling);
        }
        verdict
    }

    pub fn of_promise(&self, promise: Promise) -> Tally {
        self.tallies.get(&promise).cloned().unwrap_or_default()
    }

    pub fn add(&mut self, promise: Promise, subject: &str, ruling: Ruling) {
        let tally = self.tallies.entry(promise).or_default();
        match ruling {
            Ruling::Kept => tally.kept += 1,
            Ruling::Excused => tally.excused += 1,
            Ruling::Broken(how) => tally.broken.push(format!("{subject}: {how}")),
        }
    }
}

struct Case<'a> {
    uid: &'a str,
    life: &'a Life,
    troubles: &'a [(Trouble, Span)],
}

impl Case<'_> {
    fn rulings(&self) -> Vec<(Promise, Ruling)> {
        let life = self.life;
        let mut all = vec![(Promise::NoHarm, self.harm())];
        let mut add = |promise, ruling: Option<_>| all.extend(ruling.map(|it| (promise, it)));
        if life.is_injected {
            for job in &life.jobs {
                add(Promise::WorkFinishes, self.finishing(job));
                add(Promise::CullerSpares, self.culling(job));
            }
            for held in &life.held {
                add(Promise::HoldIsBounded, Some(self.holding(held)));
            }
            add(Promise::StopIsBounded, self.staying());
            add(Promise::DrainWaits, self.evicting());
            add(Promise::OutcomeIsTrue, self.outcome());
        }
        all
    }

    fn harm(&self) -> Ruling {
        let life = self.life;
        if life.name == IDLER {
            return Ruling::Broken("its terminal was idle, and nobody woke it".into());
        }
        if life.has_restarted {
            return Ruling::Broken("its user's container was restarted".into());
        }
        match self.unasked_stop() {
            Some(at) if life.kind != Kind::Dozing => {
                Ruling::Broken(format!("it stopped at {at:.0} s, and nobody had asked"))
            }
            _ => Ruling::Kept,
        }
    }

    /// When the pod stopped, if that was none of the run's doing.
    fn unasked_stop(&self) -> Option<Seconds> {
        let life = self.life;
        let stop = life.stop.as_ref()?;
        let began = &stop.began;
        let is_asked = life.was_deleted
            || life.first_asked.is_some()
            || self.had(&Trouble::Drain(life.node.clone()), began, LAG)
            // A pod that a blind kubelet never started is made again elsewhere.
            || life.jobs.is_empty() && self.was_blind(began)
            || stop.disruption == Some(Disruption::Taint)
                && self.was_blind(&(began.start - TOLERATED..began.end))
            || self.had(&Trouble::Unplugged(life.node.clone()), began, RECONNECTING);
        (!is_asked).then_some(began.start)
    }

    fn finishing(&self, job: &Job) -> Option<Ruling> {
        let began = &self.life.stop.as_ref()?.began;
        let is_owed = job.length < DEADLINE && job.ran.contains(&began.start);
        is_owed.then(|| {
            if job.finished {
                Ruling::Kept
            } else {
                Ruling::Broken(format!("it cut {job}"))
            }
        })
    }

    fn staying(&self) -> Option<Ruling> {
        let stop = self.life.stop.as_ref()?;
        if stop.gone.is_none() {
            return Some(Ruling::Broken("it never went".into()));
        }
        let seconds = (0..).map(|second| stop.began.end + Seconds::from(second));
        let stay: Seconds = (seconds.take_while(|at| *at < stop.ended))
            .filter(|&at| !self.was_blind(&(at..at)))
            .map(|_| 1.0)
            .sum();
        let is_bounded = stay <= DEADLINE + STOPPING;
        Some(
            match (is_bounded, self.was_blind(&(stop.began.end..stop.ended))) {
                (false, _) => Ruling::Broken(format!("it took {stay} s to stop on a live node")),
                (true, true) => Ruling::Excused,
                (true, false) => Ruling::Kept,
            },
        )
    }

    fn evicting(&self) -> Option<Ruling> {
        let life = self.life;
        let stop = (life.stop.as_ref())
            .filter(|stop| stop.disruption == Some(Disruption::Eviction) && !life.was_deleted)?;
        let drains = self.spans(Trouble::Drain(life.node.clone()));
        let drains = drains.filter(|drain| drain.end > life.born);
        let asked = (drains.map(|drain| drain.start).chain(life.first_asked)).reduce(f64::min)?;
        let was_busy = (life.jobs.iter())
            .any(|job| job.ran.start + LAG < stop.began.start && stop.began.end < job.ran.end);
        if !was_busy || asked + HOLD < stop.began.end + LAG {
            return (!life.held.is_empty()).then_some(Ruling::Kept);
        }
        let is_shortened = self.had(&Trouble::ShortNotice(life.node.clone()), &stop.began, HOLD);
        Some(if is_shortened || self.was_unheard(&stop.began) {
            Ruling::Excused
        } else {
            let at = stop.began.end;
            Ruling::Broken(format!(
                "it was evicted while busy at {at:.0} s, and first asked at {asked:.0} s"
            ))
        })
    }

    fn holding(&self, held: &Span) -> Ruling {
        let was_busy = (self.life.jobs.iter())
            .any(|job| overlap(&job.ran, &(held.end - NOTICING..held.end + LAG)));
        // A real server's start is lasting CPU, which counts as work.
        let was_starting =
            self.life.kind == Kind::Managed && held.end < self.life.starting + NOTICING;
        if held.end - held.start > HOLD + LAG {
            // The next attempt after a call-off begins a new hold.
            if self.had(&Trouble::Uncordon(self.life.node.clone()), held, LAG) {
                return Ruling::Excused;
            }
            Ruling::Broken(format!("it was held past the bound: {held:.1?}"))
        } else if was_busy || was_starting {
            Ruling::Kept
        } else if self.was_unheard(held) {
            Ruling::Excused
        } else {
            Ruling::Broken(format!("it was held with no work: {held:.1?}"))
        }
    }

    fn culling(&self, job: &Job) -> Option<Ruling> {
        let life = self.life;
        let (culls, noticing) = match life.kind {
            Kind::Requesting | Kind::Stamping => (life.culls.clone(), NOTICING),
            Kind::Dozing => (Vec::from_iter(self.unasked_stop()), 2.0 * LAG),
            Kind::Bare | Kind::Deployment | Kind::Managed => return None,
        };
        let known = job.ran.start + noticing..job.ran.end;
        let Some(at) = culls.into_iter().find(|at| known.contains(at)) else {
            return (job.ran.end - job.ran.start > CULL_AFTER).then_some(Ruling::Kept);
        };
        let quiet = at - CULL_AFTER..at;
        let is_excused = match life.kind {
            Kind::Requesting => self.had(&Trouble::Unplugged(life.node.clone()), &quiet, LAG),
            Kind::Stamping => self.was_unheard(&quiet),
            _ => false,
        };
        Some(if is_excused {
            Ruling::Excused
        } else {
            Ruling::Broken(format!("it was culled at {at:.0} s, in {job}"))
        })
    }

    fn outcome(&self) -> Option<Ruling> {
        let life = self.life;
        // Their pods share one name, so an Event cannot be told to one of them.
        if matches!(life.kind, Kind::Managed | Kind::Dozing) {
            return None;
        }
        let stop = life.stop.as_ref()?;
        let says = |any: [OutcomeReason; 2]| life.outcomes.iter().find(|it| any.contains(it));
        let cut = (life.jobs.iter()).find(|job| !job.finished && job.ran.start < stop.began.start);
        let ran_on = |job: &Job| !job.finished || job.ran.end > stop.began.start + DEADLINE - LAG;
        if let Some((saved, cut)) = says([StoppedIdle, WorkFinished]).zip(cut) {
            return Some(Ruling::Broken(format!("{saved:?}, but it cut {cut}")));
        }
        if let Some(lost) = says([DeadlineReached, WorkKilled])
            && !life.jobs.iter().any(ran_on)
        {
            return Some(Ruling::Broken(format!("{lost:?}, but no job was cut")));
        }
        let stay = stop.began.start..stop.gone?;
        let is_told = says([StoppedIdle, WorkFinished]).or(says([DeadlineReached, WorkKilled]));
        match is_told {
            Some(_) => Some(Ruling::Kept),
            // It may have stopped before its container started.
            None if life.jobs.is_empty() => None,
            None if self.was_unheard(&stay) => Some(Ruling::Excused),
            None => Some(Ruling::Broken(format!(
                "its stop in {stay:.0?} has the outcomes {:?}",
                life.outcomes
            ))),
        }
    }

    /// Whether the pod's kubelet may not have heard from the API server.
    fn was_blind(&self, span: &Span) -> bool {
        let causes = [
            Trouble::NoApiServer,
            Trouble::Unplugged(self.life.node.clone()),
        ];
        let mut outages = causes.into_iter().flat_map(|it| self.spans(it));
        outages.any(|outage| {
            // Its pauses between tries grow with the outage, up to a minute.
            let pause = (outage.end - outage.start).min(60.0);
            overlap(&(outage.start..outage.end + pause + RECONNECTING), span)
        })
    }

    /// Whether no controller may have heard the pod's agent. Either node may have its replica.
    fn was_unheard(&self, span: &Span) -> bool {
        self.troubles.iter().any(|(trouble, time)| {
            let recovery = match trouble {
                Trouble::NoApiServer | Trouble::Unplugged(_) => RECONNECTING,
                Trouble::NoController => NOTICING,
                Trouble::NoRoute(node) if *node == self.life.node => NOTICING,
                Trouble::NoAgent(uid) if uid == self.uid => 2.0 * NOTICING,
                _ => return false,
            };
            overlap(&(time.start..time.end + recovery), span)
        })
    }

    /// Whether `trouble`, or the time for `recovery` after it, fell in `span`.
    fn had(&self, trouble: &Trouble, span: &Span, recovery: Seconds) -> bool {
        (self.spans(trouble.clone())).any(|it| overlap(&(it.start..it.end + recovery), span))
    }

    fn spans(&self, trouble: Trouble) -> impl Iterator<Item = &Span> {
        let same = self.troubles.iter().filter(move |(it, _)| *it == trouble);
        same.map(|(_, span)| span)
    }
}

fn overlap(a: &Span, b: &Span) -> bool {
    a.start <= b.end && b.start <= a.end
}
