"""Updates that give rows to the TPC-DS queries which a small data set leaves empty or unchanged, by their numbers."""

SOME_ITEMS = "WHERE i_item_sk % 20 = 0"
SOME_ADDRESSES = "WHERE ca_address_sk % 3 = 0"
KNOWN_PEOPLE = "customer SET c_current_cdemo_sk = c_customer_sk"
EARLY_STOCK = "inventory SET inv_date_sk = inv_date_sk + {} WHERE inv_date_sk < 2450880 AND inv_item_sk % 20 = 0"
CATALOG_BUYS_WHAT_WAS_RETURNED = """catalog_sales SET cs_bill_customer_sk = sr_customer_sk, cs_item_sk = sr_item_sk,
    cs_sold_date_sk = sr_returned_date_sk
    FROM (SELECT DISTINCT ON (sr_ticket_number) * FROM store_returns ORDER BY sr_ticket_number, sr_item_sk)
    WHERE cs_order_number = sr_ticket_number AND cs_item_sk % 5 = 0"""
SHIPPED_FROM_TWO_WAREHOUSES = [
    "web_sales SET ws_warehouse_sk = ws_item_sk % 2",
    "web_site SET web_company_name = 'pri'",
    f"customer_address SET ca_state = 'IL' {SOME_ADDRESSES}",
]
SAME_REVENUE = """{0}_sales SET {1}_sold_date_sk = 2451548, {1}_item_sk = item, {1}_ext_sales_price = 9000 / n
    FROM (SELECT {1}_item_sk % 40 AS item, count(*) AS n FROM {0}_sales WHERE {1}_quantity = 7 GROUP BY 1)
    WHERE item = {1}_item_sk % 40 AND {1}_quantity = 7"""
NAMED_STORE = ["store SET s_store_name = 'ese'"]

PLOTS = {
    6: [
        "item SET i_current_price = 500 WHERE i_item_sk % 5 = 0",
        "date_dim SET d_month_seq = 1212 WHERE d_year = 2001",
    ],
    8: [
        f"customer_address SET ca_zip = '24128' {SOME_ADDRESSES}",
        "store SET s_zip = '24000'",
    ],
    10: [KNOWN_PEOPLE, f"customer_address SET ca_county = 'Rush County' {SOME_ADDRESSES}"],
    13: [
        "store_sales SET ss_cdemo_sk = 1, ss_hdemo_sk = 1, ss_net_profit = 150 WHERE ss_ticket_number % 9 = 0",
        "customer_demographics SET cd_marital_status = 'S', cd_education_status = 'College' WHERE cd_demo_sk < 9",
        "household_demographics SET hd_dep_count = 1 WHERE hd_demo_sk < 9",
    ],
    16: [
        "catalog_sales SET cs_warehouse_sk = cs_item_sk % 2 WHERE cs_ship_date_sk BETWEEN 2452307 AND 2452367",
        "call_center SET cc_county = 'Williamson County'",
        f"customer_address SET ca_state = 'GA' {SOME_ADDRESSES}",
    ],
    18: [
        KNOWN_PEOPLE,
        f"customer_address SET ca_state = 'IN' {SOME_ADDRESSES}",
        "catalog_sales SET cs_bill_cdemo_sk = cs_order_number WHERE cs_order_number % 5 = 0",
    ],
    21: [EARLY_STOCK.format(770), f"item SET i_current_price = 1.2 {SOME_ITEMS}"],
    23: ["store_sales SET ss_item_sk = ss_ticket_number % 50 + 1 WHERE ss_ticket_number % 9 = 0"],
    24: [
        "store SET s_market_id = 8, s_zip = '24128'",
        f"customer_address SET ca_zip = '24128' {SOME_ADDRESSES}",
        f"item SET i_color = 'peach' {SOME_ITEMS}",
    ],
    25: [CATALOG_BUYS_WHAT_WAS_RETURNED],
    29: [CATALOG_BUYS_WHAT_WAS_RETURNED],
    31: ["customer_address SET ca_county = 'county ' || ca_address_sk % 20"],
    32: [f"item SET i_manufact_id = 977 {SOME_ITEMS}"],
    37: [EARLY_STOCK.format(770), f"item SET i_manufact_id = 677, i_current_price = 70 {SOME_ITEMS}"],
    38: ["customer SET c_last_name = 'name ' || c_customer_sk % 4, c_first_name = 'name'"],
    39: [
        EARLY_STOCK.format(1096),
        "inventory SET inv_quantity_on_hand = 0 WHERE inv_date_sk % 2 = 0 AND inv_date_sk > 2451900",
    ],
    41: [
        "item SET i_manufact_id = 740, i_category = 'Men', i_color = 'deep', i_units = 'Dozen', i_size = 'large' "
        + SOME_ITEMS
    ],
    44: ["store_sales SET ss_store_sk = 4, ss_addr_sk = nullif(ss_item_sk % 9, 0) WHERE ss_ticket_number % 9 = 0"],
    54: [
        "item SET i_category = 'Women', i_class = 'maternity'",
        "date_dim SET d_month_seq = 1188 WHERE d_year = 1999",
        "store SET s_county = 'Rush County', s_state = 'IN'",
        f"customer_address SET ca_county = 'Rush County', ca_state = 'IN' {SOME_ADDRESSES}",
    ],
    58: [
        *(SAME_REVENUE.format(*sales) for sales in [("store", "ss"), ("catalog", "cs"), ("web", "ws")]),
        "date_dim SET d_date = '2000-01-03' WHERE d_date_sk = 2451548",
        "date_dim SET d_date = NULL WHERE d_date_sk = 2451547",
    ],
    64: [
        KNOWN_PEOPLE,
        "item SET i_color = 'purple', i_current_price = 70 WHERE i_item_sk % 3 = 0",
        "store_sales SET ss_cdemo_sk = ss_ticket_number WHERE ss_item_sk % 3 = 0",
        "date_dim SET d_year = 1999 + d_date_sk % 2 WHERE d_year BETWEEN 1998 AND 2002",
    ],
    73: [
        "store SET s_county = 'Orange County'",
        "store_sales SET ss_ticket_number = ss_ticket_number * 100 + ss_item_sk % 9 WHERE ss_ticket_number % 3 = 0",
    ],
    82: [EARLY_STOCK.format(880), f"item SET i_manufact_id = 129, i_current_price = 70 {SOME_ITEMS}"],
    83: ["item SET i_item_id = 'item ' || i_item_sk % 9"],
    84: [
        KNOWN_PEOPLE,
        "store_returns SET sr_cdemo_sk = sr_customer_sk",
        f"customer_address SET ca_city = 'Edgewood' {SOME_ADDRESSES}",
    ],
    85: [
        "web_returns SET wr_refunded_cdemo_sk = wr_item_sk % 9, wr_returning_cdemo_sk = wr_item_sk % 9",
        "customer_demographics SET cd_marital_status = 'S', cd_education_status = 'College' WHERE cd_demo_sk < 9",
        "web_sales SET ws_net_profit = 150",
        f"customer_address SET ca_state = 'IN' {SOME_ADDRESSES}",
    ],
    88: NAMED_STORE,
    90: ["web_page SET wp_char_count = 5100"],
    91: [
        KNOWN_PEOPLE,
        "customer_demographics SET cd_marital_status = 'M', cd_education_status = 'Unknown' WHERE cd_demo_sk < 999",
        "customer_address SET ca_gmt_offset = -7",
    ],
    92: ["item SET i_manufact_id = 350 WHERE i_item_sk < 50", "web_sales SET ws_item_sk = ws_item_sk % 50"],
    94: SHIPPED_FROM_TWO_WAREHOUSES,
    95: SHIPPED_FROM_TWO_WAREHOUSES,
    96: NAMED_STORE,
}

# Takes some of those rows away again.
THINNING = [
    "DELETE FROM store_sales WHERE hash(ss_ticket_number) % 19 = 0",
    "DELETE FROM item WHERE hash(i_item_sk) % 3 = 0",
    "DELETE FROM customer WHERE hash(c_customer_sk) % 3 = 0",
    "DELETE FROM customer_address WHERE hash(ca_address_sk) % 3 = 1",
    "DELETE FROM household_demographics WHERE hash(hd_demo_sk) % 3 = 0 AND hd_demo_sk > 9",
]
