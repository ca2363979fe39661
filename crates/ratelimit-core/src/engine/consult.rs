//! A request's wait for the store, and what is done about answers that come too late.

use std::{sync::Arc, time::Duration};

use smallvec::SmallVec;
use tokio::{
    sync::oneshot::{self, Receiver},
    time::{Instant, timeout, timeout_at},
};

use super::{
    call::{Answered, Waiter},
    fleet::Fleet,
    view::Due,
};
use crate::{
    Identity,
    clock::Micros,
    gauge::{self, Check, Checks, Verdict},
    rulebook::Rulebook,
    store::{Kind, Settlement},
};

/// A timer this late means that the process stalled, and has not read the reply that is there.
const STALL: Duration = Duration::from_millis(5);
/// Keeps a batch within what a script can take in, however many limits one request meets.
const MOST_CLAIMS: usize = 32;

/// Some of a request's checks, sent to one lane.
struct Asking {
    places: SmallVec<[usize; 4]>,
    answer: Receiver<Answered>,
}

struct Consultation<'a> {
    fleet: &'a Arc<Fleet>,
    book: &'a Arc<Rulebook>,
    began: Micros,
    checks: &'a mut Checks,
    asking: SmallVec<[Asking; 2]>,
    /// Checks that the store may have charged without saying so.
    in_doubt: SmallVec<[usize; 4]>,
    is_decided: bool,
}

/// Asks the store about the unsure checks until all are charged or one refuses.
pub(super) async fn consult(
    fleet: &Arc<Fleet>,
    book: &Arc<Rulebook>,
    identity: &Identity,
    checks: &mut Checks,
) {
    let began = Instant::now();
    let deadline = began + book.max_wait();
    let mut impatience = Some(began + book.timeout()).filter(|at| *at < deadline);
    let (asking, in_doubt) = Default::default();
    let mut request = Consultation {
        fleet,
        book,
        began: fleet.clock.now(),
        checks,
        asking,
        in_doubt,
        is_decided: false,
    };

    // The narrowest goes first, so that a subject over its own limit never touches a shared one.
    request.ask(1);
    loop {
        match timeout_at(impatience.unwrap_or(deadline), request.hear_all()).await {
            Ok(()) => {}
            Err(_) if impatience.take().is_some() => {}
            Err(_)
                if deadline.elapsed() > STALL
                    && timeout(STALL, request.hear_all()).await.is_ok() => {}
            Err(_) => request.give_up(),
        }
        if request.checks.iter().any(Check::refuses)
            || fleet.decide(book, Some(identity), request.checks, fleet.clock.now())
        {
            request.is_decided = true;
            return;
        }
        if request.asking.is_empty() {
            request.ask(usize::MAX);
        }
    }
}

impl Consultation<'_> {
    /// Sends the unsure checks, to at most `lanes` lanes.
    fn ask(&mut self, lanes: usize) {
        let is_unsure = |check: &Check| check.verdict == Verdict::Unsure;
        for _ in 0..lanes {
            let Some(first) = self.checks.iter().find(|check| is_unsure(check)) else { return };
            let lane = self.fleet.lane_of(first.id);
            let first = first.id;
            let (mut places, mut checks) = (SmallVec::new(), gauge::spare_checks());
            for (place, check) in self.checks.iter_mut().enumerate() {
                let is_here = || check.id == first || self.fleet.lane_of(check.id) == lane;
                if is_unsure(check) && places.len() < MOST_CLAIMS && is_here() {
                    places.push(place);
                    checks.push(*check);
                    check.verdict = Verdict::Asked;
                }
            }
            let (sender, answer) = oneshot::channel();
            let (book, queued_at) = (Arc::clone(self.book), self.fleet.clock.now());
            self.fleet.send_ask(lane, Waiter { book, checks, queued_at, answer: sender });
            self.asking.push(Asking { places, answer });
        }
    }

    async fn hear_all(&mut self) {
        while let Some(asking) = self.asking.last_mut() {
            let answered = (&mut asking.answer).await;
            for (nth, &place) in asking.places.iter().enumerate() {
                match &answered {
                    Ok(Answered::Decided(checks)) => self.checks[place] = checks[nth],
                    Ok(Answered::InDoubt) => {
                        self.checks[place].verdict = Verdict::Overdue;
                        self.in_doubt.push(place);
                    }
                    Err(_) => self.checks[place].verdict = Verdict::Failed,
                }
            }
            self.asking.pop();
            if let Ok(Answered::Decided(checks)) = answered {
                gauge::recycle(checks);
            }
        }
    }

    /// Leaves whatever the store has not decided by now to `on_failure`.
    fn give_up(&mut self) {
        for asking in self.asking.iter().filter(|asking| asking.answer.is_empty()) {
            self.fleet.note_expiry(self.checks[asking.places[0]].id.tag(), self.began);
        }
        for check in self.checks.iter_mut() {
            check.verdict = match check.verdict {
                Verdict::Asked => Verdict::Overdue,
                Verdict::Open | Verdict::Unsure => Verdict::Stranded,
                verdict => verdict,
            };
        }
    }
}

impl Drop for Consultation<'_> {
    fn drop(&mut self) {
        for &place in &self.in_doubt {
            reconcile(self.fleet, self.book, &self.checks[place], Late::InDoubt);
        }
        for Asking { places, answer } in self.asking.drain(..) {
            let own: Checks = places.iter().map(|place| self.checks[*place]).collect();
            let (fleet, book) = (Arc::clone(self.fleet), Arc::clone(self.book));
            self.fleet.spawn(async move {
                let answered = answer.await;
                for (nth, check) in own.iter().enumerate() {
                    let late = match &answered {
                        Ok(Answered::Decided(checks))
                            if checks[nth].verdict == Verdict::Charged =>
                        {
                            Late::Charged(checks[nth])
                        }
                        Ok(Answered::InDoubt) => Late::InDoubt,
                        _ => Late::NotCharged,
                    };
                    reconcile(&fleet, &book, check, late);
                }
            });
        }
        if !self.is_decided {
            // The request was dropped before it was admitted, so it is charged to nothing.
            for check in self.checks.iter_mut().filter(|check| check.verdict == Verdict::Charged) {
                give_back(self.fleet, self.book, check);
                check.verdict = Verdict::Fits;
            }
        }
    }
}

/// What the store did with a check that was decided without it.
#[derive(Clone, Copy)]
enum Late {
    Charged(Check),
    NotCharged,
    InDoubt,
}

/// Makes the store's count agree with what was done: charged once if `own` was, else not at all.
fn reconcile(fleet: &Arc<Fleet>, book: &Rulebook, own: &Check, late: Late) {
    let meter = &own.gauge(book.gauges()).meter;
    let awaits_charge =
        own.verdict == Verdict::Charged && !matches!(meter.kind, Kind::Concurrent | Kind::Penalty);
    if awaits_charge {
        let (mut shard, now) = (fleet.views.lock(own.id), fleet.clock.now());
        let Some(view) = shard.get(own.id) else { return };
        view.in_flight = (view.in_flight - own.cost).max(0.0);
        match late {
            Late::Charged(theirs) => view.uncount(&theirs, now),
            Late::NotCharged => {
                view.owe(own.cost, own.at);
                fleet.schedule(view, Some(Due::Within(0)), now);
            }
            Late::InDoubt => {}
        }
    } else if let Late::Charged(theirs) = late {
        give_back(fleet, book, &theirs);
    }
}

fn give_back(fleet: &Arc<Fleet>, book: &Rulebook, check: &Check) {
    let meter = &check.gauge(book.gauges()).meter;
    let now = fleet.clock.now();
    let age = fleet.store_time(now).saturating_sub(check.at);
    let amount = -meter.refundable(check.cost, check.used, age);
    fleet.adjust(check.id, meter, Settlement { amount, dated: check.at, capped: false }, now);
}
