//! How a batch and its reply travel to and from the bucket script.
//!
//! Both are one little-endian string, since Lua reads packed doubles exactly and far faster than
//! it parses arguments. Places count from one, as Lua's do.
//!
//! | Batch | Fields |
//! |---|---|
//! | head | instance `u32`, meters `u16`, claims `u16`, prepayments `u16` |
//! | each meter | kind `u8`, size, rate, period, extra `f64` |
//! | each entry | meter `u16`, reset `u8`, has a claim or a prepayment `u8`, settlements `u16` |
//! | each of its settlements, or one of zeros | amount, dated `f64`, capped `u8` |
//! | each claim | entry `u16`, cost `f64`, shadow `u8`, last of its ask `u8` |
//! | each prepayment | entry `u16`, the most `f64` |
//!
//! The reply is all `f64`: the time; used, at and aux for each entry; one for each claim; one for
//! each prepayment.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use bytes::{Buf, BufMut};
use ratelimit_core::store::{Answer, Batch, BucketId, Counter, Meter, Reply, Standing, StoreError};

/// The part of a bucket's key after its hash tag, which already spells the id's first byte.
pub fn bucket_name(id: BucketId) -> [u8; 15] {
    let mut name = [0; 15];
    // Eleven bytes always fit fifteen characters.
    let _ = BASE64_URL_SAFE_NO_PAD.encode_slice(&id.to_bytes()[1..], &mut name);
    name
}

fn claim_count(batch: &Batch) -> usize {
    batch.asks.iter().map(|ask| ask.len()).sum()
}

fn prepayments(batch: &Batch) -> impl Iterator<Item = (usize, f64)> {
    batch.entries.iter().map(|entry| entry.prepay).enumerate().filter(|(_, most)| *most > 0.0)
}

/// The script's one argument.
pub fn encode(batch: &Batch) -> Vec<u8> {
    let mut meters: Vec<&Meter> = Vec::new();
    let mut body = Vec::with_capacity(batch.entries.len() * 30 + batch.asks.len() * 36);
    let mut is_claimed = vec![false; batch.entries.len()];
    for claim in batch.asks.iter().flatten() {
        is_claimed.get_mut(usize::from(claim.entry)).into_iter().for_each(|it| *it = true);
    }
    for (entry, is_claimed) in batch.entries.iter().zip(is_claimed) {
        let place = meters.iter().position(|meter| **meter == entry.meter).unwrap_or_else(|| {
            meters.push(&entry.meter);
            meters.len() - 1
        });
        body.put_u16_le(place as u16 + 1);
        body.put_u8(entry.reset.into());
        body.put_u8((is_claimed || entry.prepay > 0.0).into());
        body.put_u16_le(entry.settlements.len() as u16);
        // The script reads an entry and its first settlement in one step.
        if entry.settlements.is_empty() {
            body.put_slice(&[0; 17]);
        }
        for settlement in &entry.settlements {
            body.put_f64_le(settlement.amount);
            body.put_f64_le(settlement.dated as f64);
            body.put_u8(settlement.capped.into());
        }
    }
    for ask in &batch.asks {
        for (nth, claim) in ask.iter().enumerate() {
            body.put_u16_le(claim.entry + 1);
            body.put_f64_le(claim.cost);
            body.put_u8(claim.shadow.into());
            body.put_u8((nth + 1 == ask.len()).into());
        }
    }
    for (place, most) in prepayments(batch) {
        body.put_u16_le(place as u16 + 1);
        body.put_f64_le(most);
    }

    let mut text = Vec::with_capacity(10 + meters.len() * 33 + body.len());
    text.put_u32_le(batch.instance);
    text.put_u16_le(meters.len() as u16);
    text.put_u16_le(claim_count(batch) as u16);
    text.put_u16_le(prepayments(batch).count() as u16);
    for meter in meters {
        text.put_u8(meter.kind() as u8);
        meter.numbers().into_iter().for_each(|number| text.put_f64_le(number));
    }
    text.extend(body);
    text
}

/// Reads the script's reply to `batch`.
pub fn decode(mut text: &[u8], batch: &Batch) -> Result<Reply, StoreError> {
    let claims = claim_count(batch);
    if text.len() != 8 * (1 + 3 * batch.entries.len() + claims + prepayments(batch).count()) {
        return Err(StoreError::in_doubt("the bucket script's reply does not match the call"));
    }
    let mut next = || text.get_f64_le();
    let now = next() as u64;
    let standings = batch.entries.iter().map(|_| Standing {
        counter: Counter { used: next(), at: next() as u64, aux: next() },
        prepaid: 0.0,
    });
    let mut standings: Vec<_> = standings.collect();
    let answers = (0..claims).map(|_| Answer { used_before: next() }).collect();
    prepayments(batch).for_each(|(place, _)| standings[place].prepaid = next());
    Ok(Reply { now, standings, answers })
}
