//! Writes `Serving`, `Busy` and Events: when our own view changes, never in answer to another writer.

use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use lastcall_api::link::{BusyUpdate, dated};
use lastcall_api::{Busy, PodView, health, names};
use lastcall_daemon::rate_limit::{Backoff, RateLimit};
use lastcall_status::{Compare, Error, Event, Reporter, Snapshot, Target, Written, conditions};
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{info, warn};

use crate::state::{Shared, State, custom_owner};

/// More writes than one honest stop needs. After those, the user's container can set off one each
/// [`WRITE_INTERVAL`].
const BURST: u32 = 6;
const WRITE_INTERVAL: Duration = Duration::from_secs(5);
/// Well inside the silence after which the controller makes `Busy` unknown.
const RENEWAL: Duration = Duration::from_secs(30);

/// What we have to say, as far as a change in it is an occasion to write.
#[derive(Clone, Debug, PartialEq, Eq)]
struct View {
    verdicts: u64,
    busy: Option<BusyUpdate>,
    renewed: Option<Timestamp>,
}

impl View {
    fn of(state: &State) -> Self {
        Self {
            verdicts: state.verdicts,
            busy: state.activity.update(state.is_deleted()),
            renewed: state.renewed,
        }
    }

    /// Whether nothing but the date is new since `said`.
    fn only_renews(&self, said: &Self) -> bool {
        (self.verdicts, &self.busy) == (said.verdicts, &said.busy)
    }
}

/// While the controller says that it does not hear us, has `Busy` [`dated`] now and then. While
/// the controller is merely down, nobody asks and we rest.
pub async fn renew(state: Shared) {
    let is_unheard = |state: &State| {
        let linked = state
            .pod
            .as_ref()
            .and_then(|it| it.condition(names::LINKED));
        !state.linked && linked.is_some_and(|linked| linked.status == "False")
    };
    let mut changes = state.subscribe();
    while changes.wait_for(is_unheard).await.is_ok() {
        state.send_modify(|state| state.renewed = Some(Timestamp::now()));
        let _ = timeout(RENEWAL, changes.wait_for(|state| !is_unheard(state))).await;
        if !is_unheard(&state.borrow()) {
            state.send_modify(|state| state.renewed = None);
        }
    }
}

/// Reports until the pod is gone, or until we are exiting and all is said.
pub async fn run(client: Client, me: Target, state: Shared) {
    let reporter = Reporter {
        component: names::AGENT,
        instance: me.name.clone(),
    };
    let mut writer = Writer {
        client,
        me,
        reporter,
        state: state.clone(),
        owner: None,
    };
    let mut changes = state.subscribe();
    let mut said = View {
        verdicts: 0,
        busy: None,
        renewed: None,
    };
    let mut tried = 0;
    let mut backoff = Backoff::default();
    // A new verdict is written at once. What the user's container can set off must wait its turn.
    let mut limit = RateLimit::new(BURST, WRITE_INTERVAL, Instant::now());
    let mut retry_at = Instant::now();
    let mut refused = false;

    loop {
        let has_changes = |state: &State| {
            state.pod.is_some() && (View::of(state) != said || !state.activity.events.is_empty())
        };
        let Ok(()) = changes
            .wait_for(|state| has_changes(state) || state.exiting || state.gone)
            .await
            .map(drop)
        else {
            return;
        };
        // A refused status write has a long pause, which an Event need not share.
        let skips_pause = refused && !state.borrow().activity.events.is_empty();
        let now = Instant::now();
        let turn = limit
            .ready_at(now)
            .max(if skips_pause { now } else { retry_at });
        tokio::select! {
            biased;
            _ = changes.wait_for(|state| state.verdicts != tried || state.exiting || state.gone) => {}
            () = sleep_until(turn) => limit.spend(Instant::now()),
        }

        let (view, exiting) = {
            let state = state.borrow();
            if state.gone || state.exiting && !has_changes(&state) {
                return;
            }
            (View::of(&state), state.exiting)
        };
        tried = view.verdicts;
        let outcome = if view == said {
            Ok(())
        } else {
            writer
                .write_conditions(&view, view.only_renews(&said))
                .await
        };
        // An agent may have the right to record Events and none to write the owner's status.
        match writer.write_events().await.and(outcome) {
            Ok(()) => (said, backoff, retry_at) = (view, Backoff::default(), Instant::now()),
            Err(_) if exiting => return,
            Err(error) => {
                if !backoff.is_failing() {
                    warn!("{error}; will keep trying, and the controller reports meanwhile");
                }
                refused = error.is_refusal();
                retry_at = Instant::now() + backoff.next(refused);
            }
        }
    }
}

struct Writer {
    client: Client,
    me: Target,
    reporter: Reporter,
    state: Shared,
    owner: Option<Target>,
}

impl Writer {
    async fn write_conditions(&mut self, view: &View, only_renews: bool) -> Result<(), Error> {
        let reference = self
            .state
            .borrow()
            .pod
            .as_ref()
            .and_then(custom_owner)
            .cloned();
        if self.owner.as_ref().map(|owner| &owner.uid) != reference.as_ref().map(|owner| &owner.uid)
        {
            self.owner = None;
            if let Some(reference) = &reference {
                self.owner =
                    Some(Target::discover(&self.client, &self.me.namespace, reference).await?);
            }
        }
        let (Some(owner), client, me) = (&self.owner, &self.client, &self.me) else {
            return Ok(());
        };

        let wanted = |seen: &Snapshot| {
            // The controller withdraws its own words about an earlier pod or a lost node.
            let has_our_word = conditions::find(seen.conditions(), names::BUSY).is_some()
                && ![Busy::PodGone, Busy::NodeLost]
                    .iter()
                    .any(|word| conditions::agrees(seen.conditions(), &word.condition()));
            let busy = view.busy.as_ref();
            let mut busy = busy
                .filter(|busy| has_our_word || !busy.only_corrects || view.renewed.is_some())
                .map(BusyUpdate::condition);
            if let (Some(busy), Some(renewed)) = (&mut busy, view.renewed) {
                busy.message = dated(&busy.message, renewed);
            }
            async move {
                // Read after the owner, not taken from the watch. If we still exist now, and the
                // owner is unchanged when the write lands, no successor can have written before us.
                let Some(pod) = me
                    .get::<PodView>(client)
                    .await?
                    .filter(|pod| pod.uid() == me.uid)
                else {
                    return Ok(Vec::new());
                };
                let serving = (health(&pod, Timestamp::now()).condition(), Compare::Reason);
                // The controller knows of a silent node, and would only put its verdict back.
                Ok(((!only_renews).then_some(serving).into_iter())
                    .chain(busy.map(|busy| (busy, Compare::Message)))
                    .collect())
            }
        };
        if let Written::Changed(transitions) = owner.write(client, names::AGENT, wanted).await? {
            for condition in &transitions {
                info!(
                    "{} {}: {} is {}",
                    owner.kind, owner.name, condition.kind, condition.reason
                );
                // The status has the truth already, so a lost Event is not worth a retry.
                if let Err(error) = self
                    .reporter
                    .publish(client, owner, &Event::from(condition))
                    .await
                {
                    warn!("{error}");
                }
            }
        }
        Ok(())
    }

    /// One Event a turn, unless we are exiting: then [`run`] comes straight back.
    async fn write_events(&self) -> Result<(), Error> {
        let Some(event) = self.state.borrow().activity.events.front().cloned() else {
            return Ok(());
        };
        // On the owner, where it outlives the pod.
        let outcome = self
            .reporter
            .publish(
                &self.client,
                self.owner.as_ref().unwrap_or(&self.me),
                &event,
            )
            .await;
        if outcome.as_ref().err().is_none_or(Error::is_refusal) {
            self.state.send_modify(|state| {
                drop(state.activity.events.pop_front_if(|first| *first == event));
            });
        }
        outcome
    }
}
