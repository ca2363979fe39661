//! Every admission is remembered for one period.

use super::{List, Meter, Micros};

pub(super) fn settle(meter: &Meter, log: &mut List, amount: f64, dated: Micros, now: Micros) {
    if dated + meter.period <= now {
        return;
    }
    if amount >= 0.0 {
        return log.push(dated, amount, 0);
    }
    let index = log.items.partition_point(|item| item.at < dated);
    match log.items.get_mut(index) {
        Some(item) if item.amount > -amount => {
            item.amount += amount;
            log.total += amount;
        }
        _ => drop(log.remove(Some(index))),
    }
}

/// How long until enough admissions have left the log for `cost` to fit.
pub(super) fn wait(meter: &Meter, log: &List, cost: f64, now: Micros) -> Micros {
    let mut used = log.total;
    let frees_enough = log.items.iter().find(|item| {
        used -= item.amount;
        meter.fits(used, cost)
    });
    frees_enough.map_or(meter.period, |item| item.at + meter.period - now)
}
