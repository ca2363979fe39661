//! Contenders that take turns under one load.

use std::pin::Pin;

use anyhow::{Result, ensure};
use ratelimit_benches::{Samples, rounds};

use crate::workload::{Ours, Spell};

pub type Contender<'a> = Box<dyn Fn() -> Pin<Box<dyn Future<Output = Result<Spell>> + 'a>> + 'a>;

/// `$subject.check(..)` under a load.
macro_rules! contender {
    ($redis:expr, $workload:expr, $pace:expr, $seconds:expr, $subject:expr, $check:expr) => {{
        let (redis, workload, subject, pace) = ($redis, $workload, Rc::clone(&$subject), $pace);
        let contender: $crate::race::Contender<'_> = Box::new(move || {
            let subject = Rc::clone(&subject);
            let check =
                async move |workload: &Workload, pick| $check(&subject, workload, pick).await;
            Box::pin($crate::workload::drive(redis, workload, pace, $seconds, check))
        });
        contender
    }};
}
pub(crate) use contender;

/// Each contender's spells, taken in turns after one to warm up.
pub async fn race(contenders: &[&Contender<'_>]) -> Result<Vec<Vec<Spell>>> {
    let mut spells: Vec<Vec<Spell>> = contenders.iter().map(|_| Vec::new()).collect();
    for round in 0..=rounds() {
        for (contender, spells) in contenders.iter().zip(&mut spells) {
            spells.extend(Some(contender().await?).filter(|_| round > 0));
        }
    }
    Ok(spells)
}

pub fn each(spells: &[Spell], figure: impl Fn(&Spell) -> f64) -> Samples {
    Samples(spells.iter().map(figure).collect())
}

/// A figure says nothing unless the checks behind it were really decided, and admitted.
pub fn ensure_honest(ours: &Ours, spells: &[Spell]) -> Result<()> {
    let (checks, admitted) =
        spells.iter().fold((0.0, 0.0), |(c, a), it| (c + it.checks, a + it.admitted));
    ensure!(admitted >= checks * 0.999, "only {admitted} of {checks} checks were admitted");
    ensure!(
        ours.degraded.get() as f64 <= checks * 0.01,
        "{} checks were degraded",
        ours.degraded.get()
    );
    Ok(())
}
