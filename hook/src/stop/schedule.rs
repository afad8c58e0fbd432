//! How the time until SIGKILL is shared between the work, the pod's own hook and the server.
//!
//! All times count from the start of the hook.

use std::time::Duration;

use lastcall_protocol::line::Stage;
use lastcall_protocol::{Cause, Instructions, Notice};

/// What the kubelet itself leaves between a hook that overran and SIGKILL.
const LEAST_FOR_SIGTERM: Duration = Duration::from_secs(2);
/// A second delete counts from the first, so it often leaves no time at all. The pod's own hook
/// would have run by then without us, and is owed its turn.
const LEAST_FOR_HOOK: Duration = Duration::from_secs(2);
/// A shorter wait has taken next to nothing from the pod, so there is nothing to share out.
const BRIEF_WAIT: Duration = Duration::from_secs(2);
/// Kubernetes keeps a deletion's time in whole seconds, so a smaller change is the same deletion.
const SAME_DELETION: Duration = Duration::from_secs(1);
/// A job that has not saved by then is not going to, however long the pod's grace period.
const LONGEST_LAST_CHANCE: Duration = Duration::from_secs(60);
/// How long a companion waits for the terminal's hook to start, where it may only be restarting
/// by itself; and where that hook is on its way, on a node that may be swamped.
const FOR_A_HOOK: Duration = Duration::from_secs(2);
const FOR_AN_EXPECTED_HOOK: Duration = Duration::from_secs(10);

/// Why the container is stopping, as far as the agent has said.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Why {
    Unknown,
    Restart,
    Stop(Cause),
}

/// The bounds of one stop. No notice moves one past the plan's.
#[derive(Debug)]
pub struct Schedule {
    own_grace: Duration,
    deadline: Duration,
    restart_deadline: Duration,
    delete_deadline: Duration,
    /// When the pod's own grace period began, which is when the wait ended.
    waited: Option<Duration>,
    has_longer_grace: bool,
    /// A second, shorter delete has come.
    is_hastened: bool,
    wait_ends: Duration,
    hook_ends: Duration,
    killed_at: Duration,
    why: Why,
    gone: bool,
}

impl Schedule {
    pub fn new(plan: &Instructions) -> Self {
        let seconds = |count: u32| Duration::from_secs(count.into());
        Self {
            own_grace: seconds(plan.own_grace).max(LEAST_FOR_SIGTERM),
            deadline: seconds(plan.deadline),
            waited: None,
            has_longer_grace: false,
            is_hastened: false,
            restart_deadline: seconds(plan.restart_deadline),
            delete_deadline: plan.delete_deadline.map_or(Duration::MAX, seconds),
            wait_ends: seconds(plan.deadline),
            hook_ends: Duration::MAX,
            killed_at: Duration::MAX,
            why: Why::Unknown,
            gone: false,
        }
    }

    pub fn hear(&mut self, notice: Notice, now: Duration) {
        match notice {
            // The kubelet may learn of a deletion before the agent does, but none is ever undone.
            Notice::Restart if self.why == Why::Unknown => self.why = Why::Restart,
            // An agent that has lost its sight does not unsay what it saw.
            Notice::Restart | Notice::Unknown | Notice::Recorded => {}
            Notice::Stop { cause, millis_left } => {
                self.why = Why::Stop(cause);
                self.share(now, Duration::from_millis(millis_left));
            }
            Notice::OwnerDeleted => self.wait_ends = self.wait_ends.min(now),
            Notice::Gone => {
                self.gone = true;
                self.wait_ends = self.wait_ends.min(now);
                self.hook_ends = self.hook_ends.min(now);
            }
        }
    }

    /// The pod keeps the grace period that it had, if the work then gets as much. Otherwise each
    /// gets half, and the pod's half is halved again between its own hook and SIGTERM.
    fn share(&mut self, now: Duration, left: Duration) {
        let killed_at = now.saturating_add(left);
        let is_sooner = killed_at.saturating_add(SAME_DELETION) < self.killed_at;
        if !left.is_zero() && !is_sooner {
            return;
        }
        self.is_hastened |= is_sooner && self.killed_at != Duration::MAX;
        let for_pod = self.own_grace.min(left / 2);
        let for_sigterm = if left >= self.own_grace {
            LEAST_FOR_SIGTERM.min(for_pod)
        } else if left.saturating_add(LEAST_FOR_SIGTERM) >= self.own_grace {
            // It was given just its own grace period, a moment ago. Without us its hook could use all
            // of that, and the kubelet adds the time for SIGTERM.
            Duration::ZERO
        } else {
            for_pod / 2
        };
        self.killed_at = killed_at;
        self.wait_ends = self.wait_ends.min(killed_at.saturating_sub(for_pod));
        let hook_ends = killed_at.saturating_sub(for_sigterm);
        self.hook_ends = self.hook_ends.min(hook_ends.max(now + LEAST_FOR_HOOK));
    }

    /// When we stop waiting for work.
    pub fn wait_ends(&self) -> Duration {
        match self.why {
            Why::Restart => self.wait_ends.min(self.restart_deadline),
            Why::Stop(Cause::Deleted) => self.wait_ends.min(self.delete_deadline),
            Why::Unknown | Why::Stop(_) => self.wait_ends,
        }
    }

    /// When a companion stops waiting for the terminal's hook, which is at this `stage`.
    pub fn follow_ends(&self, stage: Stage) -> Duration {
        match stage {
            _ if self.gone => Duration::ZERO,
            Stage::Over => Duration::ZERO,
            Stage::Absent => FOR_A_HOOK,
            Stage::Expected => FOR_AN_EXPECTED_HOOK,
            // Anyone in the terminal can say so, and must not cost a companion its hook or its SIGTERM.
            Stage::Waiting => (self.deadline + self.own_grace / 2)
                .min(self.hook_ends.saturating_sub(LEAST_FOR_HOOK)),
        }
    }

    /// Starts the pod's own grace period.
    pub fn end_wait(&mut self, now: Duration) {
        self.waited = Some(now);
    }

    /// The pod would have had more than its own grace period without us too.
    pub fn lengthen_own_grace(&mut self) {
        self.has_longer_grace = true;
    }

    fn own_grace_ends(&self) -> Duration {
        (self.waited).map_or(Duration::MAX, |waited| waited + self.own_grace)
    }

    /// When the pod's own hook must be over, whatever its own bound.
    pub fn hook_ends(&self) -> Duration {
        // The kubelet then bounds it, as without us. That counts the delete's period from when it
        // began to stop the container, which may be long after the delete.
        let is_brief = self.waited.is_some_and(|waited| waited < BRIEF_WAIT);
        let ends = if is_brief && !self.is_hastened && !self.gone {
            Duration::MAX
        } else {
            self.hook_ends
        };
        if self.has_longer_grace {
            ends
        } else {
            ends.min(self.own_grace_ends())
        }
    }

    /// When jobs that were signalled at `began` have had their half of the time that was left.
    pub fn last_chance_ends(&self, began: Duration) -> Duration {
        let left = (self.own_grace_ends().min(self.killed_at)).saturating_sub(began);
        (began + (left / 2).min(LONGEST_LAST_CHANCE)).min(self.hook_ends)
    }

    /// How long the main process has from `now`, as it would have had from the kubelet.
    pub fn left_for_sigterm(&self, now: Duration) -> Duration {
        let left = self.own_grace_ends().saturating_sub(now);
        left.max(LEAST_FOR_SIGTERM).min(if self.gone {
            LEAST_FOR_SIGTERM
        } else {
            Duration::MAX
        })
    }

    /// When the kubelet stops waiting for us, if the agent has said.
    pub fn killed_at(&self) -> Option<Duration> {
        Some(self.killed_at).filter(|_| matches!(self.why, Why::Stop(_)))
    }

    pub fn why(&self) -> Why {
        self.why
    }

    /// Whether the pod's object is no more, so that every moment may be one beside its replacement.
    pub fn is_gone(&self) -> bool {
        self.gone
    }
}

#[cfg(test)]
mod tests {
    use lastcall_protocol::Plan;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn stop(seconds: u64) -> Notice {
        Notice::Stop {
            cause: Cause::Deleted,
            millis_left: seconds.saturating_mul(1000),
        }
    }

    fn after(own_grace: u32, notices: &[(u64, Notice)]) -> Schedule {
        let mut schedule = Schedule::new(
            &Plan {
                own_grace,
                ..Plan::default()
            }
            .into(),
        );
        for &(at, notice) in notices {
            schedule.hear(notice, Duration::from_secs(at));
        }
        schedule
    }

    #[test]
    fn notices_only_shorten_the_plans_wait() {
        use Notice::{Gone, OwnerDeleted, Restart, Unknown};
        let cases: &[(&[(u64, Notice)], u64)] = &[
            (&[], 240),
            (&[(0, Unknown)], 240),
            (&[(0, stop(270))], 240),
            (&[(0, stop(u64::MAX))], 240),
            (&[(0, stop(100))], 70),
            (&[(0, stop(10))], 5),
            (&[(0, stop(10)), (2, stop(8))], 5),
            (&[(0, stop(10)), (2, stop(600)), (3, Unknown)], 5),
            (&[(0, stop(270)), (20, stop(10))], 25),
            (&[(0, stop(270)), (20, stop(0))], 20),
            (&[(0, Restart)], 10),
            (&[(0, Restart), (1, Unknown)], 10),
            (&[(0, Restart), (1, stop(269))], 240),
            (&[(0, stop(270)), (1, Restart)], 240),
            (&[(0, stop(270)), (7, OwnerDeleted), (8, stop(262))], 7),
            (&[(0, stop(270)), (7, Gone)], 7),
        ];
        for (notices, expected) in cases {
            let ends = after(30, notices).wait_ends();
            assert_eq!(ends, Duration::from_secs(*expected), "{notices:?}");
        }
    }

    #[test]
    fn only_a_plain_delete_has_the_shorter_deadline() {
        let mut plan = Instructions::default();
        plan.delete_deadline = Some(0);
        for (cause, expected) in [
            (Some(Cause::Deleted), 0),
            (Some(Cause::Drained), 240),
            (Some(Cause::Preempted), 240),
            (None, 240),
        ] {
            let (mut schedule, millis_left) = (Schedule::new(&plan), 270_000);
            let notice = cause.map_or(Notice::Unknown, |cause| Notice::Stop { cause, millis_left });
            schedule.hear(notice, Duration::ZERO);
            assert_eq!(schedule.wait_ends().as_secs(), expected, "{cause:?}");
        }
    }

    #[test]
    fn the_pods_own_hook_and_sigterm_each_get_a_share() {
        for (own_grace, grace, wait_ends, hook_ends) in [
            (30, 270, 240_000, 268_000),
            (3600, 3840, 240_000, 3_838_000),
            (30, 29, 14_500, 29_000),
            (4, 3, 1500, 3000),
            (30, 10, 5000, 7500),
            (5, 10, 5000, 8000),
            (1, 1, 500, 2000),
            (30, 0, 0, 2000),
        ] {
            let schedule = after(own_grace, &[(0, stop(grace))]);
            let found = (
                schedule.wait_ends().as_millis(),
                schedule.hook_ends().as_millis(),
            );
            assert_eq!(
                found,
                (wait_ends, hook_ends),
                "{grace} s for a pod that had {own_grace} s"
            );
        }
    }

    #[test]
    fn the_pods_own_grace_period_starts_when_the_wait_ends() {
        let seconds = Duration::from_secs;
        // Then the ends of its own hook and of a last chance, and the time for SIGTERM 10 s later.
        for (own_grace, grace, waited, expected) in [
            (30, 270, 0, [30, 15, 20]),
            (30, 270, 240, [268, 255, 20]),
            (5, 245, 0, [5, 2, 2]),
            (3600, 3840, 240, [3838, 300, 3590]),
            (30, 20, 10, [15, 15, 20]),
        ] {
            let (mut schedule, waited) = (after(own_grace, &[(0, stop(grace))]), seconds(waited));
            schedule.end_wait(waited);
            let found = [
                schedule.hook_ends(),
                schedule.last_chance_ends(waited),
                schedule.left_for_sigterm(waited + seconds(10)),
            ];
            assert_eq!(
                found.map(|it| it.as_secs()),
                expected,
                "{own_grace} {grace}"
            );
        }
        let mut schedule = after(30, &[(0, stop(600))]);
        schedule.lengthen_own_grace();
        schedule.end_wait(seconds(10));
        assert_eq!(schedule.hook_ends(), seconds(598));
    }

    #[test]
    fn with_no_wait_only_a_later_delete_takes_time_from_the_pods_own_hook() {
        let cases: &[(&[(u64, Notice)], u64)] = &[
            (&[(0, stop(10))], 30),
            // The kubelet is late, by a little and by more than the whole period.
            (&[(0, stop(27))], 30),
            (&[(0, stop(0))], 30),
            (&[(0, stop(10)), (4, stop(6)), (11, stop(0))], 30),
            (&[(0, stop(270)), (5, stop(0))], 7),
            (&[(0, stop(270)), (5, Notice::Gone)], 5),
        ];
        for (notices, expected) in cases {
            let mut schedule = after(30, notices);
            schedule.end_wait(Duration::ZERO);
            assert_eq!(schedule.hook_ends().as_secs(), *expected, "{notices:?}");
        }
    }

    #[test]
    fn a_repeated_notice_takes_nothing_from_the_pods_own_hook() {
        let schedule = after(30, &[(0, stop(270)), (250, stop(20))]);
        assert_eq!(schedule.hook_ends(), Duration::from_secs(268));
    }

    #[test]
    fn a_pod_that_is_gone_leaves_no_time_for_its_own_hook() {
        let schedule = after(30, &[(0, stop(270)), (7, Notice::Gone)]);
        assert_eq!(schedule.hook_ends(), Duration::from_secs(7));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_wait_outlasts_the_plan_or_any_grace_period_that_was_heard_of(
            own_grace in 0..600_u32,
            heard in prop::collection::vec((0..30_u64, 0..6_u8, 0..600_u64), 0..8),
        ) {
            let (mut notices, mut now, mut limit) = (Vec::new(), 0, 240);
            for (pause, which, left) in heard {
                now += pause;
                notices.push((now, match which {
                    0 => Notice::Unknown,
                    1 => Notice::Restart,
                    2 => Notice::OwnerDeleted,
                    _ => {
                        limit = limit.min(now + left);
                        stop(left)
                    }
                }));
                prop_assert!(after(own_grace, &notices).wait_ends() <= Duration::from_secs(limit));
            }
        }
    }
}
