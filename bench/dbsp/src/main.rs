//! The `revenue` view as a circuit of Feldera's dbsp, on two workers, in memory and with no commit.
//!
//! usage: dbsp_revenue ORDERS [CHANGE=ROUNDS]...
//!
//! It loads the tables, and then makes each change, which is a number of new orders or `reprice`. It prints the mean
//! seconds of each as JSON, and fails if the circuit's changes do not add up to a plain sum over the orders.
use dbsp::{utils::Tup2, IndexedZSetReader, Runtime};
use std::ops::Range;
use std::time::{Duration, Instant};

const CATEGORIES: u64 = 1000;
const PRICES_CHANGED: u64 = 10;

/// SplitMix64's finalizer, in place of DuckDB's `hash`.
fn scramble(mut x: u64) -> u64 {
    x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}

fn number(text: &str) -> u64 {
    text.parse().expect("a number")
}

fn main() {
    let mut arguments = std::env::args().skip(1);
    let rows = number(&arguments.next().expect("usage: dbsp_revenue ORDERS [CHANGE=ROUNDS]..."));
    let product_count = rows / 100;
    let order = |id: u64| (scramble(id) % product_count, (1 + scramble(!id) % 50) as i64);
    let mut cents: Vec<i64> = (0..product_count).map(|product| (100 + product % 9973) as i64).collect();

    let (mut circuit, (new_orders, new_products, changes)) = Runtime::init_circuit(2, |root| {
        let (orders, new_orders) = root.add_input_indexed_zset::<u64, i64>();
        let (products, new_products) = root.add_input_indexed_zset::<u64, Tup2<u64, i64>>();
        let amounts = orders.join_index(&products, |_, quantity, product| Some((product.0, quantity * product.1)));
        let revenue = amounts.aggregate_linear(|amount: &i64| *amount);
        Ok((new_orders, new_products, revenue.accumulate_output()))
    })
    .expect("the circuit");

    let mut revenue = vec![0_i64; CATEGORIES as usize];
    // `prices` are product, cents and weight. Making the rows is not timed.
    let mut step = |ids: Range<u64>, prices: Vec<(u64, i64, i64)>| {
        let mut orders: Vec<_> = ids.map(order).map(|(product, quantity)| Tup2(product, Tup2(quantity, 1))).collect();
        let start = Instant::now();
        new_orders.append(&mut orders);
        for (product, price, weight) in prices {
            new_products.push(product, (Tup2(product % CATEGORIES, price), weight));
        }
        circuit.transaction().expect("a step");
        for (category, sum, weight) in changes.concat().consolidate().iter() {
            revenue[category as usize] += sum * weight;
        }
        start.elapsed()
    };

    let build = step(0..rows, (0..product_count).map(|product| (product, cents[product as usize], 1)).collect());
    let mut report = format!("\"build\": {}", build.as_secs_f64());
    let mut next_order = rows;
    for argument in arguments {
        let (change, rounds) = argument.split_once('=').expect("CHANGE=ROUNDS");
        let mut total = Duration::ZERO;
        for turn in 0..number(rounds) {
            let (first_order, mut prices) = (next_order, Vec::new());
            if change == "reprice" {
                for product in (turn * PRICES_CHANGED..(turn + 1) * PRICES_CHANGED).map(|n| n % product_count) {
                    let price = &mut cents[product as usize];
                    prices.extend([(product, *price, -1), (product, *price + 100, 1)]);
                    *price += 100;
                }
            } else {
                next_order += number(change);
            }
            total += step(first_order..next_order, prices);
        }
        report += &format!(", \"{change}\": {}", total.as_secs_f64() / number(rounds) as f64);
    }

    let mut wanted = vec![0_i64; CATEGORIES as usize];
    for (product, quantity) in (0..next_order).map(order) {
        wanted[(product % CATEGORIES) as usize] += quantity * cents[product as usize];
    }
    assert!(revenue == wanted, "the circuit's answer is wrong");
    println!("{{{report}}}");
}
