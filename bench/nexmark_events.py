"""Nexmark's events: of every 50, one is a new person, three open auctions and 46 are bids.

Each value is a function of the event's number, so any range of events can be made by itself. 10,000 events make a
second of event time. `extra` pads people, auctions and bids to about 200, 500 and 100 bytes.
"""

FIRST_ID = 1000
ACTIVE_PEOPLE = 1000
OPEN_AUCTIONS = 100
#: Events may name people and auctions this far ahead of the newest.
LEAD = 10

MACROS = f"""
CREATE MACRO draw(i, salt, n) AS (hash(hash(i), salt) % n::UBIGINT)::BIGINT;
CREATE MACRO pick(i, salt, choices) AS choices[1 + draw(i, salt, len(choices))];
CREATE MACRO letters(i, salt, n) AS
    left(list_reduce([md5(concat(i, ' ', salt, ' ', part)) FOR part IN range(n // 32 + 1)], lambda a, b: a || b), n);
CREATE MACRO any_price(i, salt) AS round(100 * 10 ^ (6 * draw(i, salt, 1000000) / 1000000))::BIGINT;
CREATE MACRO moment(i) AS TIMESTAMP '2026-01-01' + to_milliseconds(i // 10);
CREATE MACRO newest_person(i) AS i // 50;
CREATE MACRO newest_auction(i) AS i // 50 * 3 + least(i % 50 - 1, 2);
CREATE MACRO recent(i, salt, newest, span) AS
    greatest(newest - span, 0) + draw(i, salt, least(newest, span) + 1 + {LEAD});
CREATE MACRO any_person(i, salt) AS recent(i, salt, newest_person(i), {ACTIVE_PEOPLE - 1});
-- The first of each hundred is hot, until the next hundred begins.
CREATE MACRO hot(newest) AS newest // 100 * 100;
"""

PERSON = f"""
SELECT {FIRST_ID} + newest_person(i) AS id, letters(i, 1, 5) || ' ' || letters(i, 2, 7) AS name,
       letters(i, 3, 7) || '@' || letters(i, 4, 5) || '.example' AS email, letters(i, 5, 19) AS credit_card,
       pick(i, 6, ['Tucson', 'Fresno', 'Boise', 'Salem', 'Tacoma', 'Casper']) AS city,
       pick(i, 7, ['AZ', 'CA', 'ID', 'OR', 'WA', 'WY']) AS state, moment(i) AS ts, letters(i, 8, 130) AS extra
FROM events WHERE i % 50 = 0"""

# Three auctions in four are by the hot seller. On average one lasts until a hundred more have opened.
AUCTION = f"""
SELECT {FIRST_ID} + newest_auction(i) AS id, letters(i, 1, 12) AS item_name, letters(i, 2, 50) AS description,
       any_price(i, 3) AS initial_bid, initial_bid + any_price(i, 4) AS reserve, moment(i) AS ts,
       moment(i + 10 + draw(i, 5, {2 * OPEN_AUCTIONS * 50 // 3})) AS expires,
       {FIRST_ID} + if(draw(i, 6, 4) > 0, hot(newest_person(i)), any_person(i, 7)) AS seller,
       10 + draw(i, 8, 5) AS category, letters(i, 9, 390) AS extra
FROM events WHERE i % 50 BETWEEN 1 AND 3"""

# Half of the bids are on the hot auction, three in four by the hot bidder, and half through four hot channels.
BID = f"""
SELECT {FIRST_ID} + if(draw(i, 1, 2) > 0, hot(newest_auction(i)),
                       recent(i, 2, newest_auction(i), {OPEN_AUCTIONS})) AS auction,
       {FIRST_ID} + if(draw(i, 3, 4) > 0, hot(newest_person(i)) + 1, any_person(i, 4)) AS bidder,
       any_price(i, 5) AS price,
       if(draw(i, 6, 2) > 0, pick(i, 7, ['North', 'East', 'South', 'West']),
          'channel-' || draw(i, 8, 10000)) AS channel,
       format('https://auctions.example/{{}}/{{}}/{{}}/item.htm?query=1{{}}', md5(channel)[1:4], md5(channel)[5:8],
              md5(channel)[9:12], if(channel[-1] BETWEEN '1' AND '9', '&channel_id=' || channel[9:], '')) AS url,
       moment(i) AS ts, letters(i, 9, 68) AS extra
FROM events WHERE i % 50 > 3"""

TABLES = {"person": PERSON, "auction": AUCTION, "bid": BID}
SIDE_INPUT = "SELECT i AS key, i::VARCHAR AS value FROM range(10000) t(i)"


def events(table: str, first: int, count: int) -> str:
    """The query for one table's rows among these events. It needs `MACROS`."""
    return f"WITH events AS (FROM range({first}, {first + count}) t(i)) {TABLES[table]}"
