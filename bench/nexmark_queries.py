"""Nexmark's queries in DuckDB's SQL, numbered as in the nexmark/nexmark suite."""

BID_IN_AUCTION = "auction a JOIN bid b ON b.auction = a.id AND b.ts BETWEEN a.ts AND a.expires"
PRICE_BANDS = {"low": "price < 10000", "middle": "price >= 10000 AND price < 1000000", "high": "price >= 1000000"}


def by_price_band(call: str, name: str) -> str:
    return ", ".join(
        [f"{call} AS {name}", *(f"{call} FILTER ({test}) AS {band}_{name}" for band, test in PRICE_BANDS.items())]
    )


BIDS = by_price_band("count(*)", "bids")
STATISTICS = ", ".join(
    (BIDS, by_price_band("count(DISTINCT bidder)", "bidders"), by_price_band("count(DISTINCT auction)", "auctions"))
)

#: Each order is total, so that there is one right answer.
QUERIES = {
    0: ("pass through", "SELECT auction, bidder, price, ts, extra FROM bid"),
    1: ("currency conversion", "SELECT auction, bidder, 0.908 * price AS euros, ts, extra FROM bid"),
    2: ("selection", "SELECT auction, price FROM bid WHERE auction % 123 = 0"),
    3: (
        "local item suggestion",
        """SELECT name, city, state, a.id FROM auction a JOIN person p ON seller = p.id
           WHERE category = 10 AND state IN ('OR', 'ID', 'CA')""",
    ),
    4: (
        "average price for a category",
        f"""SELECT category, avg(final) AS average
            FROM (SELECT a.id, category, max(price) AS final FROM {BID_IN_AUCTION} GROUP BY ALL) GROUP BY ALL""",
    ),
    5: (
        "hot items",
        """WITH counts AS (
               SELECT auction, time_bucket(INTERVAL 2 SECOND, ts) - to_seconds(back) AS start, count(*) AS n
               FROM (SELECT auction, ts, unnest([0, 2, 4, 6, 8]) AS back FROM bid) GROUP BY ALL)
           SELECT start, auction, n FROM counts JOIN (SELECT start, max(n) AS n FROM counts GROUP BY ALL)
           USING (start, n)""",
    ),
    6: (
        "average selling price by seller",
        f"""SELECT seller, id, avg(final) OVER (PARTITION BY seller ORDER BY expires, id ROWS 9 PRECEDING) AS average
            FROM (SELECT a.id, seller, expires, max(price) AS final FROM {BID_IN_AUCTION} GROUP BY ALL)""",
    ),
    7: (
        "highest bid",
        """SELECT auction, bidder, price, ts, extra FROM bid
           JOIN (SELECT time_bucket(INTERVAL 10 SECOND, ts) AS start, max(price) AS price FROM bid GROUP BY ALL)
           USING (price) WHERE time_bucket(INTERVAL 10 SECOND, ts) = start""",
    ),
    8: (
        "new users",
        """SELECT id, name, start
           FROM (SELECT DISTINCT id, name, time_bucket(INTERVAL 10 SECOND, ts) AS start FROM person)
           JOIN (SELECT DISTINCT seller AS id, time_bucket(INTERVAL 10 SECOND, ts) AS start FROM auction)
           USING (id, start)""",
    ),
    9: (
        "winning bids",
        f"""SELECT a.*, bidder, price, b.ts AS bid_ts, b.extra AS bid_extra FROM {BID_IN_AUCTION}
            QUALIFY row_number() OVER (PARTITION BY a.id ORDER BY price DESC, b.ts, b.extra) = 1""",
    ),
    10: (
        "log to files",
        """SELECT auction, bidder, price, ts, extra, strftime(ts, '%Y-%m-%d') AS day, strftime(ts, '%H-%M') AS minute
           FROM bid""",
    ),
    11: (
        "user sessions",
        """SELECT bidder, count(*) AS bids, window_start, window_end
           FROM session(bid, ts, INTERVAL 10 SECOND, bidder) GROUP BY ALL""",
    ),
    12: (
        "processing time windows",
        """SELECT bidder, count(*) AS bids, time_bucket(INTERVAL 10 SECOND, arrived) AS start,
                  start + INTERVAL 10 SECOND AS finish FROM bid GROUP BY ALL""",
    ),
    13: ("side input join", "SELECT auction, bidder, price, ts, value FROM bid JOIN side ON auction % 10000 = key"),
    14: (
        "calculation",
        """SELECT auction, bidder, 0.908 * price AS euros,
                  CASE WHEN hour(ts) BETWEEN 8 AND 18 THEN 'day' WHEN hour(ts) IN (7, 19) THEN 'other' ELSE 'night' END
                  AS time_of_day, ts, extra, length(extra) - length(replace(extra, 'c', '')) AS letters_c
           FROM bid WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000""",
    ),
    15: ("bidding statistics", f"SELECT ts::DATE AS day, {STATISTICS} FROM bid GROUP BY ALL"),
    16: (
        "channel statistics",
        f"SELECT channel, ts::DATE AS day, max(strftime(ts, '%H:%M')) AS minute, {STATISTICS} FROM bid GROUP BY ALL",
    ),
    17: (
        "auction statistics",
        f"""SELECT auction, ts::DATE AS day, {BIDS}, min(price) AS least, max(price) AS most, avg(price) AS average,
                   sum(price) AS total FROM bid GROUP BY ALL""",
    ),
    18: ("last bid", "FROM bid QUALIFY row_number() OVER (PARTITION BY bidder, auction ORDER BY ts DESC, extra) = 1"),
    19: (
        "top ten prices",
        "SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC, extra) AS n FROM bid QUALIFY n <= 10",
    ),
    20: (
        "bid with its auction",
        """SELECT b.*, a.* EXCLUDE (id) RENAME (ts AS opened, extra AS auction_extra)
           FROM bid b JOIN auction a ON b.auction = a.id WHERE category = 10""",
    ),
    21: (
        "channel id",
        """SELECT auction, bidder, price, channel,
                  coalesce((list_position(['north', 'east', 'south', 'west'], lower(channel)) - 1)::VARCHAR,
                           nullif(regexp_extract(url, '(&|^)channel_id=([^&]*)', 2), '')) AS channel_id
           FROM bid WHERE channel_id IS NOT NULL""",
    ),
    22: (
        "URL directories",
        """SELECT auction, bidder, price, channel, split_part(url, '/', 4) AS first, split_part(url, '/', 5) AS second,
                  split_part(url, '/', 6) AS third FROM bid""",
    ),
}

#: DuckDB has no `session`.
FOR_DUCKDB = {
    11: """WITH moments AS (SELECT bidder, ts, count(*) AS n FROM bid GROUP BY ALL),
                gaps AS (SELECT *, ts - lag(ts) OVER (PARTITION BY bidder ORDER BY ts) AS gap FROM moments),
                numbered AS (SELECT *, sum(coalesce(gap >= INTERVAL 10 SECOND, true)::INTEGER)
                             OVER (PARTITION BY bidder ORDER BY ts) AS session FROM gaps)
           SELECT bidder, sum(n)::BIGINT AS bids, min(ts) AS start, max(ts) + INTERVAL 10 SECOND AS finish
           FROM numbered GROUP BY bidder, session""",
}
#: These are continuous tables, whose windows are written once. Each has its options for the bids.
CONTINUOUS = {11: "event_time = 'ts'", 12: "event_time = 'arrived', watermark = 'clock'"}
#: This one goes on to a sink, with these options.
SINKS = {10: "format = 'parquet', partition_by = 'day,minute'"}
