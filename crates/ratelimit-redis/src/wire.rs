//! How a batch and its reply travel to and from the bucket script.
//!
//! Both are one little-endian string, since Lua reads packed doubles exactly and far faster than
//! it parses arguments. Places count from one, as Lua's do.
//!
//! | Batch | Fields |
//! |---|---|
//! | head | instance `u32`, meters `u16`, claims `u16` |
//! | each meter | kind `u8`, size, rate, period, extra `f64` |
//! | each entry | meter `u16`, reset `u8`, prepay `f64`, settlements `u16` |
//! | each of its settlements | amount, dated `f64`, capped `u8` |
//! | each claim | entry `u16`, cost `f64`, shadow `u8`, last of its ask `u8` |
//!
//! The reply is all `f64`: the time; used, at, aux and prepaid for each entry; one for each claim.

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

/// The script's one argument.
pub fn encode(batch: &Batch) -> Vec<u8> {
    let mut meters: Vec<&Meter> = Vec::new();
    let mut body = Vec::with_capacity(batch.entries.len() * 30 + batch.asks.len() * 36);
    for entry in &batch.entries {
        let place = meters.iter().position(|meter| **meter == entry.meter).unwrap_or_else(|| {
            meters.push(&entry.meter);
            meters.len() - 1
        });
        body.put_u16_le(place as u16 + 1);
        body.put_u8(entry.reset.into());
        body.put_f64_le(entry.prepay);
        body.put_u16_le(entry.settlements.len() as u16);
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

    let mut text = Vec::with_capacity(8 + meters.len() * 33 + body.len());
    text.put_u32_le(batch.instance);
    text.put_u16_le(meters.len() as u16);
    text.put_u16_le(claim_count(batch) as u16);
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
    if text.len() != 8 * (1 + 4 * batch.entries.len() + claims) {
        return Err(StoreError::in_doubt("the bucket script's reply does not match the call"));
    }
    let mut next = || text.get_f64_le();
    let now = next() as u64;
    let standings = batch.entries.iter().map(|_| Standing {
        counter: Counter { used: next(), at: next() as u64, aux: next() },
        prepaid: next(),
    });
    let standings = standings.collect();
    let answers = (0..claims).map(|_| Answer { used_before: next() }).collect();
    Ok(Reply { now, standings, answers })
}
