//! Keeps the [note](crate::note) in step with the work, and shows one to whoever opens a terminal.

use std::time::Duration;

use jiff::Timestamp;
use lastcall_protocol::Instructions;

use crate::note::{Notes, Task, words};
use crate::processes::{Finding, Job, jobs, procfs};
use crate::{memory, terminals};

/// How true the time in a draft is kept.
const REDRAFT: Duration = Duration::from_secs(60);

pub struct NoteKeeper {
    notes: Notes,
    /// The users' work at the last look.
    jobs: Vec<Job>,
    /// The first job in the draft, and when that was written.
    drafted: Option<(Job, Duration)>,
    kills: u64,
    /// At first, the container's own terminal, which nobody may be reading.
    open: Vec<u32>,
}

impl NoteKeeper {
    pub fn new(plan: &Instructions) -> Self {
        Self {
            notes: Notes::new(plan),
            jobs: Vec::new(),
            drafted: None,
            kills: memory::kills(),
            open: terminals::list(),
        }
    }

    pub fn look(&mut self, findings: &[Finding], now: Duration) {
        let users = || findings.iter().filter(|found| found.is_users);
        let before = std::mem::replace(&mut self.jobs, jobs(users()));
        let kills = memory::kills();
        if std::mem::replace(&mut self.kills, kills) < kills {
            // The kill may have come since the look, and its victim takes a while to go.
            let lives = |job: &Job| {
                users().any(|it| it.pid == job.pid && it.reason.is_work())
                    && !procfs::is_killed(job.pid)
                    && procfs::lives(job.pid)
            };
            let is_new = |job: &&Job| before.iter().all(|old| old.pid != job.pid);
            let seen = before.iter().chain(self.jobs.iter().filter(is_new));
            let killed: Vec<_> = seen.filter(|job| !lives(job)).cloned().collect();
            let text = words::out_of_memory(&killed, Timestamp::now());
            self.notes.send(Task::Leave(text));
        }

        match (self.jobs.first(), &self.drafted) {
            (Some(first), Some((drafted, at))) if first == drafted && now < *at + REDRAFT => {}
            // Two looks must have seen it, or each short command would cost a write.
            (Some(first), _) if before.contains(first) => {
                self.drafted = Some((first.clone(), now));
                let text = words::vanished(&self.jobs, Timestamp::now());
                self.notes.send(Task::Running(text));
            }
            (None, Some(_)) => {
                self.drafted = None;
                self.notes.send(Task::Withdraw);
            }
            _ => {}
        }

        let new = terminals::opened_since(&mut self.open);
        if !new.is_empty() {
            self.notes.send(Task::Show(new));
        }
    }
}
