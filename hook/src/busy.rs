//! `busy`: the verdict and its reasons, for a person or for the kubectl plugin.

use std::io::{self, ErrorKind, Write};
use std::path::Path;

use lastcall_protocol::answer::CHECK_FAILED;
use lastcall_protocol::message::MAX_PROGRAM_CHARS;
use lastcall_protocol::{BusyAnswer, Instructions, text};

use crate::http::check;
use crate::link;
use crate::processes::{Finding, Look, Observer, Recorder, Work};

/// Wide enough for any name that the kernel gives. That of a script can be longer.
const NAME_COLUMN: usize = 15;

/// Judges by the plan in the file `plan`, or by the defaults if there is none.
pub fn run(plan: &Path, as_json: bool) -> io::Result<()> {
    let plan = read_plan(plan)?;
    let api = plan.http.as_ref().map(check::work).transpose();
    let findings = match Observer::of(&plan) {
        Some(mut observer) => observer.first_look(Look::Thorough)?,
        None => Vec::new(),
    };
    let mut work = api.iter().flatten().flatten().cloned().collect::<Vec<_>>();
    work.extend(Work::of(&findings).into_names());
    if api.is_err() {
        // One failure proves no more here than it does in a stop, which would try again.
        work.push(CHECK_FAILED.to_owned());
    }

    let mut out = io::BufWriter::new(io::stdout().lock());
    if as_json {
        let answer = BusyAnswer {
            busy: !work.is_empty(),
            programs: link::fit(&work),
        };
        writeln!(out, "{}", serde_json::to_string(&answer)?)?;
    } else {
        if work.is_empty() {
            writeln!(out, "idle")?;
        } else {
            writeln!(out, "busy: {}", text::programs(&work))?;
        }
        if let Err(error) = api {
            writeln!(out, "{}", text::line(&error.to_string(), 500))?;
        }
        explain(&findings, &mut out)?;
    }
    out.flush()
}

/// Prints the snapshots of one look, from which a test can make the verdict again.
pub fn record() -> io::Result<()> {
    let (mut recorder, mut lines) = (Recorder::default(), Vec::new());
    let mut snapshots = Vec::new();
    Observer::new(&Instructions::default()).record(|snapshot| snapshots.push(snapshot.clone()))?;
    // Afterwards, so that the work of writing neither slows the look nor shows in it.
    for snapshot in &snapshots {
        lines.push(recorder.line(snapshot)?);
    }
    writeln!(io::stdout(), "{}", lines.join("\n"))
}

/// The plan in a file, or the default one if there is no such file.
pub fn read_plan(path: &Path) -> io::Result<Instructions> {
    let plan = match std::fs::read_to_string(path) {
        Ok(json) => serde_json::from_str(&json).map_err(io::Error::from),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Instructions::default()),
        Err(error) => Err(error),
    };
    plan.map_err(|error| io::Error::other(format!("cannot read {}: {error}", path.display())))
}

fn explain(findings: &[Finding], out: &mut impl Write) -> io::Result<()> {
    let name = |finding: &Finding| text::line(&finding.name, MAX_PROGRAM_CHARS);
    let Some(longest) = findings.iter().map(|it| name(it).chars().count()).max() else {
        return Ok(());
    };
    let width = longest.max(NAME_COLUMN);
    writeln!(out, "\n    PID  {:<width$}  WORK  WHY", "PROGRAM")?;
    for finding in findings {
        let is_work = if finding.reason.is_work() {
            "yes"
        } else {
            "no"
        };
        let (pid, name, reason) = (finding.pid, name(finding), finding.reason);
        writeln!(out, "{pid:>7}  {name:<width$}  {is_work:<4}  {reason}")?;
    }
    Ok(())
}
