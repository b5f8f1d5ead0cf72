//! The `revenue` view as a circuit of Feldera's dbsp, on two workers, in memory and with no commit.
//!
//! usage: dbsp_revenue ORDERS ROUNDS. Each round adds 1,000 orders. It prints their mean time as JSON, and fails if
//! the circuit's changes do not add up to a plain sum over the orders.
use dbsp::{utils::Tup2, IndexedZSetReader, Runtime};
use std::time::{Duration, Instant};

const CATEGORIES: u64 = 1000;
const BATCH: u64 = 1000;

/// SplitMix64's finalizer, in place of DuckDB's `hash`.
fn scramble(mut x: u64) -> u64 {
    x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}

fn cents(product: u64) -> i64 {
    (100 + product % 9973) as i64
}

fn main() {
    let arguments: Vec<u64> = std::env::args().skip(1).map(|text| text.parse().expect("a number")).collect();
    let [rows, rounds] = arguments[..] else { panic!("usage: dbsp_revenue ORDERS ROUNDS") };
    let product_count = rows / 100;
    let order = |id: u64| (scramble(id) % product_count, (1 + scramble(!id) % 50) as i64);

    let (mut circuit, (new_orders, new_products, changes)) = Runtime::init_circuit(2, |root| {
        let (orders, new_orders) = root.add_input_indexed_zset::<u64, i64>();
        let (products, new_products) = root.add_input_indexed_zset::<u64, Tup2<u64, i64>>();
        let amounts = orders.join_index(&products, |_, quantity, product| Some((product.0, quantity * product.1)));
        let revenue = amounts.aggregate_linear(|amount: &i64| *amount);
        Ok((new_orders, new_products, revenue.accumulate_output()))
    })
    .expect("the circuit");
    for product in 0..product_count {
        new_products.push(product, (Tup2(product % CATEGORIES, cents(product)), 1));
    }

    let mut revenue = vec![0_i64; CATEGORIES as usize];
    let mut step = |ids: std::ops::Range<u64>| {
        let mut batch: Vec<_> = ids.map(order).map(|(product, quantity)| Tup2(product, Tup2(quantity, 1))).collect();
        let start = Instant::now();
        new_orders.append(&mut batch);
        circuit.transaction().expect("a step");
        for (category, sum, weight) in changes.concat().consolidate().iter() {
            revenue[category as usize] += sum * weight;
        }
        start.elapsed()
    };
    step(0..rows);
    let total: Duration = (0..rounds).map(|turn| step(rows + turn * BATCH..rows + (turn + 1) * BATCH)).sum();

    let mut wanted = vec![0_i64; CATEGORIES as usize];
    for (product, quantity) in (0..rows + rounds * BATCH).map(order) {
        wanted[(product % CATEGORIES) as usize] += quantity * cents(product);
    }
    assert!(revenue == wanted, "the circuit's answer is wrong");
    println!("{{\"mean_seconds\": {}}}", total.as_secs_f64() / rounds as f64);
}
