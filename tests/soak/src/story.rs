//! What happened to one pod, in order, to find out why a promise to it was broken. No I/O.

use crate::record::{Life, Seconds, Span, Trouble};

/// One line for each of its jobs and Events, its stop, and each trouble that could have touched it.
pub fn tell(uid: &str, life: &Life, troubles: &[(Trouble, Span)]) -> Vec<String> {
    let end = (life.stop.as_ref().and_then(|stop| stop.gone)).unwrap_or(Seconds::MAX);
    let mut entries = life.events.clone();
    for (trouble, span) in joined(troubles) {
        let is_anothers = matches!(trouble, Trouble::NoAgent(other) if other != uid);
        if !is_anothers && span.end >= life.born {
            entries.push((span.start, format!("{trouble:?} until {:.1} s", span.end)));
        }
    }
    entries.retain(|(at, _)| *at <= end);
    entries.extend((life.jobs.iter()).map(|job| (job.ran.start, job.to_string())));
    entries.push((life.born, "first seen".into()));
    entries.extend(
        life.stop
            .iter()
            .map(|stop| (stop.began.start, format!("{stop:.1?}"))),
    );
    entries.sort_by(|a, b| a.0.total_cmp(&b.0));
    let text = |(at, what)| format!("{at:>7.1} s  {what}");
    entries.into_iter().map(text).collect()
}

/// A trouble that lasts is noted at each look. This makes one span of those.
fn joined(troubles: &[(Trouble, Span)]) -> Vec<(&Trouble, Span)> {
    const BETWEEN_LOOKS: Seconds = 5.0;
    let mut all = Vec::<(&Trouble, Span)>::new();
    for (trouble, span) in troubles {
        match all.iter_mut().rfind(|(it, _)| *it == trouble) {
            Some((_, last)) if span.start <= last.end + BETWEEN_LOOKS => {
                *last = last.start.min(span.start)..last.end.max(span.end);
            }
            _ => all.push((trouble, span.clone())),
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Job;

    #[test]
    fn a_story_is_in_order_and_leaves_out_what_could_not_touch_the_pod() {
        let life = Life {
            born: 10.0,
            jobs: vec![Job {
                ran: 12.0..20.0,
                length: 8.0,
                finished: true,
            }],
            events: vec![(13.0, "Pod Killing: Stopping container".into())],
            ..Life::default()
        };
        let troubles = [
            (Trouble::NoApiServer, 1.0..9.0),
            (Trouble::NoController, 11.0..11.0),
            (Trouble::NoAgent("another".into()), 12.0..12.0),
            (Trouble::NoController, 14.0..14.0),
            (Trouble::NoController, 30.0..31.0),
        ];
        let expected = [
            "   10.0 s  first seen",
            "   11.0 s  NoController until 14.0 s",
            "   12.0 s  a job of 8 s that ran in 12.0..20.0",
            "   13.0 s  Pod Killing: Stopping container",
            "   30.0 s  NoController until 31.0 s",
        ];
        assert_eq!(tell("uid", &life, &troubles), expected);
    }
}
