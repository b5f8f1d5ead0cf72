-- PostgreSQL 15's catalogs, as far as its clients read them. `deltaic_pg_facts` and `deltaic_pg_ask` give what
-- facts.cpp has found. Oids are BIGINT. Every object belongs to the role 10.

-- The session
CREATE MACRO pg_catalog.version() AS 'PostgreSQL 15.0 (Deltaic, on DuckDB ' || system.main.version() || ')';
CREATE MACRO pg_catalog.current_setting_(s) AS deltaic_pg_ask('setting', s),
  (s, may_lack) AS deltaic_pg_ask(CASE WHEN may_lack THEN 'setting if any' ELSE 'setting' END, s);
CREATE MACRO pg_catalog.set_config(s, v, is_local) AS
  deltaic_pg_ask(CASE WHEN is_local THEN 'set locally ' ELSE 'set lastingly ' END || s, v::TEXT);
CREATE MACRO pg_catalog.pg_backend_pid() AS deltaic_pg_ask('setting', 'deltaic.process')::INT;
CREATE MACRO pg_catalog.pg_advisory_unlock_all() AS '';
CREATE MACRO pg_catalog.current_user_() AS deltaic_pg_ask('setting', 'session_authorization');
CREATE MACRO pg_catalog.session_user_() AS pg_catalog.current_user_();
CREATE MACRO pg_catalog.current_role_() AS pg_catalog.current_user_();
CREATE MACRO pg_catalog.pg_get_userbyid(o) AS 'deltaic';
CREATE MACRO pg_catalog.pg_encoding_to_char(e) AS 'UTF8';
CREATE MACRO pg_catalog.pg_is_in_recovery() AS false;

-- Names and oids
CREATE MACRO pg_catalog.to_regclass(n) AS coalesce(deltaic_pg_ask('oid', n::TEXT)::BIGINT,
  CASE regexp_replace(n::TEXT, '^pg_catalog\.', '') WHEN 'pg_class' THEN 1259 WHEN 'pg_type' THEN 1247
    WHEN 'pg_proc' THEN 1255 WHEN 'pg_constraint' THEN 2606 WHEN 'pg_namespace' THEN 2615 END);
CREATE MACRO pg_catalog.to_regtype(n) AS deltaic_pg_ask('type_oid', regexp_replace(lower(n::TEXT), '^pg_catalog\.', ''))::BIGINT;
CREATE MACRO pg_catalog.regclass(o BIGINT) AS deltaic_pg_ask('name', o::TEXT),
  (n TEXT) AS CASE WHEN n IS NOT NULL THEN
    coalesce(pg_catalog.to_regclass(n), TRY_CAST(n AS BIGINT), error('there is no table or view named ' || n)) END;
CREATE MACRO pg_catalog.regtype(o BIGINT) AS coalesce(deltaic_pg_ask('type', o::TEXT), '-'), (n TEXT) AS pg_catalog.to_regtype(n);
CREATE MACRO pg_catalog.regnamespace(o BIGINT) AS deltaic_pg_ask('namespace', o::TEXT),
  (n TEXT) AS deltaic_pg_ask('namespace_oid', n)::BIGINT;
CREATE MACRO pg_catalog.regproc(n) AS regexp_replace(n::TEXT, '^pg_catalog\.', '');
CREATE MACRO pg_catalog.regrole(o) AS 'deltaic';
CREATE MACRO pg_catalog.format_type(o, modifier) AS CASE WHEN o IN (1700, 1231) AND modifier >= 4
  THEN format('numeric({},{}){}', (modifier - 4) // 65536, (modifier - 4) % 65536, CASE o WHEN 1231 THEN '[]' ELSE '' END)
  ELSE deltaic_pg_ask('type', o::TEXT) END;
CREATE MACRO pg_catalog.quote_ident(n) AS
  CASE WHEN regexp_full_match(n, '[a-z_][a-z0-9_]*') THEN n ELSE '"' || replace(n, '"', '""') || '"' END;
CREATE MACRO pg_catalog.pg_table_is_visible(o) AS list_contains(current_schemas(true), deltaic_pg_ask('schema', o::TEXT));

-- Definitions
CREATE MACRO pg_catalog.pg_get_expr(e, o) AS e, (e, o, pretty) AS e;
CREATE MACRO pg_catalog.pg_get_viewdef(o) AS deltaic_pg_ask('query', coalesce(deltaic_pg_ask('oid', o::TEXT), o::TEXT)),
  (o, pretty) AS deltaic_pg_ask('query', coalesce(deltaic_pg_ask('oid', o::TEXT), o::TEXT));
CREATE MACRO pg_catalog.pg_get_indexdef(o) AS deltaic_pg_ask('index 0', o::TEXT), (o, part, pretty) AS deltaic_pg_ask('index ' || part, o::TEXT);
CREATE MACRO pg_catalog.pg_get_constraintdef(o) AS deltaic_pg_ask('constraint', o::TEXT), (o, pretty) AS deltaic_pg_ask('constraint', o::TEXT);
CREATE MACRO pg_catalog.obj_description(o) AS deltaic_pg_ask('comment 0', o::TEXT), (o, catalog_name) AS deltaic_pg_ask('comment 0', o::TEXT);
CREATE MACRO pg_catalog.col_description(o, number) AS deltaic_pg_ask('comment ' || number, o::TEXT);
CREATE MACRO pg_catalog.pg_get_serial_sequence(t, c) AS NULL::TEXT;
CREATE MACRO pg_catalog.pg_get_partkeydef(o) AS NULL::TEXT;
CREATE MACRO pg_catalog.pg_get_statisticsobjdef_columns(o) AS NULL::TEXT;
CREATE MACRO pg_catalog.pg_get_triggerdef(o) AS NULL::TEXT, (o, pretty) AS NULL::TEXT;
CREATE MACRO pg_catalog.pg_get_ruledef(o) AS NULL::TEXT, (o, pretty) AS NULL::TEXT;
CREATE MACRO pg_catalog.pg_get_function_result(o) AS NULL::TEXT;
CREATE MACRO pg_catalog.pg_get_function_arguments(o) AS NULL::TEXT;
CREATE MACRO pg_catalog.pg_relation_is_publishable(o) AS false;
CREATE MACRO pg_catalog.pg_table_size(o) AS NULL::BIGINT;
CREATE MACRO pg_catalog.pg_relation_size(o) AS NULL::BIGINT;
CREATE MACRO pg_catalog.pg_total_relation_size(o) AS NULL::BIGINT;
CREATE MACRO pg_catalog.array_upper(a, dimension) AS nullif(len(a), 0);
CREATE MACRO pg_catalog.array_lower(a, dimension) AS CASE WHEN len(a) > 0 THEN 1 END;
CREATE MACRO information_schema._pg_expandarray(a) AS unnest(list_transform(a, lambda item, place: {'x': item, 'n': place}));

-- What the store has
CREATE VIEW pg_catalog.pg_namespace AS
  SELECT oid, name AS nspname, 10::BIGINT AS nspowner, NULL::TEXT[] AS nspacl
  FROM (FROM deltaic_pg_facts('schemas') UNION ALL VALUES (11, 'pg_catalog'), (13, 'information_schema'));
CREATE VIEW pg_catalog.pg_class AS
  SELECT oid, name AS relname, schema_oid AS relnamespace, 0::BIGINT AS reltype, 0::BIGINT AS reloftype, 10::BIGINT AS relowner,
    (CASE kind WHEN 'i' THEN 405 WHEN 'v' THEN 0 ELSE 2 END)::BIGINT AS relam, oid AS relfilenode, 0::BIGINT AS reltablespace,
    0 AS relpages, row_count::FLOAT AS reltuples, 0 AS relallvisible, 0::BIGINT AS reltoastrelid, has_index AS relhasindex,
    false AS relisshared, 'p' AS relpersistence, kind AS relkind, column_count::INT2 AS relnatts, check_count::INT2 AS relchecks,
    false AS relhasrules, false AS relhastriggers, false AS relhassubclass, false AS relrowsecurity, false AS relforcerowsecurity,
    true AS relispopulated, 'd' AS relreplident, false AS relispartition, NULL::TEXT[] AS relacl, NULL::TEXT[] AS reloptions,
    NULL::TEXT AS relpartbound
  FROM deltaic_pg_facts('relations');
CREATE VIEW pg_catalog.pg_attribute AS
  SELECT relation AS attrelid, name AS attname, type_oid::UINTEGER AS atttypid, -1 AS attstattarget, size::INT2 AS attlen, number::INT2 AS attnum,
    is_array::INT AS attndims, modifier::INT AS atttypmod, 'p' AS attstorage, '' AS attcompression, not_null AS attnotnull,
    expression IS NOT NULL AS atthasdef, false AS atthasmissing, '' AS attidentity,
    CASE WHEN is_generated THEN 's' ELSE '' END AS attgenerated, false AS attisdropped, true AS attislocal, 0 AS attinhcount,
    0::BIGINT AS attcollation, NULL::TEXT[] AS attacl, NULL::TEXT[] AS attoptions, NULL::TEXT[] AS attfdwoptions
  FROM deltaic_pg_facts('columns');
CREATE VIEW pg_catalog.pg_attrdef AS
  SELECT relation + number AS oid, relation AS adrelid, number::INT2 AS adnum, expression AS adbin
  FROM deltaic_pg_facts('columns') WHERE expression IS NOT NULL;
CREATE VIEW pg_catalog.pg_index AS
  SELECT oid AS indexrelid, relation AS indrelid, len(numbers)::INT2 AS indnatts, len(numbers)::INT2 AS indnkeyatts,
    is_unique AS indisunique, false AS indnullsnotdistinct, is_primary AS indisprimary, false AS indisexclusion, true AS indimmediate,
    false AS indisclustered, true AS indisvalid, true AS indisready, true AS indislive, false AS indisreplident,
    numbers::INT2[] AS indkey, list_transform(numbers, lambda n: 0::BIGINT) AS indcollation, indcollation AS indclass,
    indcollation::INT2[] AS indoption, expressions AS indexprs, NULL::TEXT AS indpred
  FROM deltaic_pg_facts('indexes');
CREATE VIEW pg_catalog.pg_constraint AS
  SELECT oid, name AS conname, schema_oid AS connamespace, kind AS contype, false AS condeferrable, false AS condeferred,
    true AS convalidated, relation AS conrelid, 0::BIGINT AS contypid, index_oid AS conindid, 0::BIGINT AS conparentid,
    0::BIGINT AS confrelid, ' ' AS confupdtype, ' ' AS confdeltype, ' ' AS confmatchtype, true AS conislocal, 0 AS coninhcount,
    false AS connoinherit, numbers::INT2[] AS conkey, NULL::INT2[] AS confkey, NULL::TEXT AS conbin
  FROM deltaic_pg_facts('constraints');
CREATE VIEW pg_catalog.pg_description AS
  SELECT relation AS objoid, 1259::BIGINT AS classoid, number::INT AS objsubid, comment AS description FROM deltaic_pg_facts('comments');
CREATE VIEW pg_catalog.pg_type AS
  SELECT oid, typname, 11::BIGINT AS typnamespace, 10::BIGINT AS typowner, size::INT2 AS typlen, size BETWEEN 1 AND 8 AS typbyval,
    'b' AS typtype, category AS typcategory, false AS typispreferred, true AS typisdefined, ',' AS typdelim, 0::BIGINT AS typrelid,
    typelem, typarray, functions || 'in' AS typinput, functions || 'out' AS typoutput, functions || 'recv' AS typreceive,
    functions || 'send' AS typsend, 'i' AS typalign, 'p' AS typstorage, false AS typnotnull, 0::BIGINT AS typbasetype, -1 AS typtypmod,
    0 AS typndims, 0::BIGINT AS typcollation, NULL::TEXT AS typdefault, NULL::TEXT[] AS typacl
  FROM (SELECT oid, name AS typname, size, category, functions, 0::BIGINT AS typelem, array_oid AS typarray FROM deltaic_pg_facts('types')
        UNION ALL SELECT array_oid, '_' || name, -1, 'A', 'array_', oid, 0 FROM deltaic_pg_facts('types'));
CREATE VIEW pg_catalog.pg_settings AS
  SELECT name, setting, NULL::TEXT AS unit, 'user' AS context, 'string' AS vartype FROM deltaic_pg_facts('settings');
CREATE VIEW pg_catalog.pg_database AS
  SELECT 1::BIGINT AS oid, current_database() AS datname, 10::BIGINT AS datdba, 6 AS encoding, 'c' AS datlocprovider,
    false AS datistemplate, true AS datallowconn, -1 AS datconnlimit, 0::BIGINT AS dattablespace, 'C' AS datcollate, 'C' AS datctype,
    NULL::TEXT AS daticulocale, NULL::TEXT[] AS datacl;
CREATE VIEW pg_catalog.pg_roles AS
  SELECT 10::BIGINT AS oid, 'deltaic' AS rolname, false AS rolsuper, true AS rolinherit, false AS rolcreaterole, false AS rolcreatedb,
    true AS rolcanlogin, false AS rolreplication, -1 AS rolconnlimit, NULL::TIMESTAMPTZ AS rolvaliduntil, false AS rolbypassrls;
CREATE VIEW pg_catalog.pg_user AS SELECT rolname AS usename, oid AS usesysid, rolsuper AS usesuper FROM pg_catalog.pg_roles;
CREATE VIEW pg_catalog.pg_am AS FROM (VALUES (2::BIGINT, 'heap', 't'), (405, 'hash', 'i')) AS methods(oid, amname, amtype);

CREATE VIEW pg_catalog.deltaic_relations AS
  SELECT r.*, s.name AS schema_name FROM deltaic_pg_facts('relations') r JOIN deltaic_pg_facts('schemas') s ON s.oid = r.schema_oid;
CREATE VIEW pg_catalog.pg_tables AS
  SELECT schema_name AS schemaname, name AS tablename, 'deltaic' AS tableowner, NULL::TEXT AS "tablespace", has_index AS hasindexes
  FROM pg_catalog.deltaic_relations WHERE kind = 'r';
CREATE VIEW pg_catalog.pg_views AS
  SELECT schema_name AS schemaname, name AS viewname, 'deltaic' AS viewowner, pg_catalog.pg_get_viewdef(oid) AS definition
  FROM pg_catalog.deltaic_relations WHERE kind = 'v';
CREATE VIEW pg_catalog.pg_matviews AS
  SELECT schema_name AS schemaname, name AS matviewname, 'deltaic' AS matviewowner, NULL::TEXT AS "tablespace", has_index AS hasindexes,
    true AS ispopulated, pg_catalog.pg_get_viewdef(oid) AS definition
  FROM pg_catalog.deltaic_relations WHERE kind = 'm';
CREATE VIEW pg_catalog.pg_indexes AS
  SELECT t.schema_name AS schemaname, t.name AS tablename, n.name AS indexname, NULL::TEXT AS "tablespace",
    pg_catalog.pg_get_indexdef(i.oid) AS indexdef
  FROM deltaic_pg_facts('indexes') i JOIN pg_catalog.deltaic_relations t ON t.oid = i.relation JOIN pg_catalog.deltaic_relations n ON n.oid = i.oid;

-- What no store has
CREATE VIEW pg_catalog.pg_collation AS SELECT 0::BIGINT AS oid, '' AS collname, 0::BIGINT AS collnamespace, '' AS collprovider LIMIT 0;
CREATE VIEW pg_catalog.pg_depend AS
  SELECT 0::BIGINT AS classid, 0::BIGINT AS objid, 0 AS objsubid, 0::BIGINT AS refclassid, 0::BIGINT AS refobjid, 0 AS refobjsubid, '' AS deptype LIMIT 0;
CREATE VIEW pg_catalog.pg_enum AS SELECT 0::BIGINT AS oid, 0::BIGINT AS enumtypid, 0::FLOAT AS enumsortorder, '' AS enumlabel LIMIT 0;
CREATE VIEW pg_catalog.pg_extension AS SELECT 0::BIGINT AS oid, '' AS extname, 0::BIGINT AS extnamespace, '' AS extversion LIMIT 0;
CREATE VIEW pg_catalog.pg_inherits AS SELECT 0::BIGINT AS inhrelid, 0::BIGINT AS inhparent, 0 AS inhseqno, false AS inhdetachpending LIMIT 0;
CREATE VIEW pg_catalog.pg_auth_members AS SELECT 0::BIGINT AS roleid, 0::BIGINT AS member LIMIT 0;
CREATE VIEW pg_catalog.pg_opclass AS SELECT 0::BIGINT AS oid, '' AS opcname, 0::BIGINT AS opcnamespace, false AS opcdefault LIMIT 0;
CREATE VIEW pg_catalog.pg_policy AS
  SELECT 0::BIGINT AS oid, '' AS polname, 0::BIGINT AS polrelid, '' AS polcmd, false AS polpermissive, []::BIGINT[] AS polroles,
    '' AS polqual, '' AS polwithcheck LIMIT 0;
CREATE VIEW pg_catalog.pg_proc AS
  SELECT 0::BIGINT AS oid, '' AS proname, 0::BIGINT AS pronamespace, '' AS prokind, 0::BIGINT AS prorettype, false AS proretset,
    []::BIGINT[] AS proargtypes, []::TEXT[] AS proargnames, []::TEXT[] AS proargmodes, []::BIGINT[] AS proallargtypes LIMIT 0;
CREATE VIEW pg_catalog.pg_publication AS SELECT 0::BIGINT AS oid, '' AS pubname, false AS puballtables LIMIT 0;
CREATE VIEW pg_catalog.pg_publication_namespace AS SELECT 0::BIGINT AS oid, 0::BIGINT AS pnpubid, 0::BIGINT AS pnnspid LIMIT 0;
CREATE VIEW pg_catalog.pg_publication_rel AS
  SELECT 0::BIGINT AS oid, 0::BIGINT AS prpubid, 0::BIGINT AS prrelid, '' AS prqual, []::INT2[] AS prattrs LIMIT 0;
CREATE VIEW pg_catalog.pg_range AS SELECT 0::BIGINT AS rngtypid, 0::BIGINT AS rngsubtype, 0::BIGINT AS rngmultitypid LIMIT 0;
CREATE VIEW pg_catalog.pg_rewrite AS SELECT 0::BIGINT AS oid, '' AS rulename, 0::BIGINT AS ev_class, '' AS ev_type, '' AS ev_enabled LIMIT 0;
CREATE VIEW pg_catalog.pg_sequence AS
  SELECT 0::BIGINT AS seqrelid, 0::BIGINT AS seqtypid, 0::BIGINT AS seqstart, 0::BIGINT AS seqincrement, 0::BIGINT AS seqmax,
    0::BIGINT AS seqmin, 0::BIGINT AS seqcache, false AS seqcycle LIMIT 0;
CREATE VIEW pg_catalog.pg_statistic_ext AS
  SELECT 0::BIGINT AS oid, 0::BIGINT AS stxrelid, '' AS stxname, 0::BIGINT AS stxnamespace, 0 AS stxstattarget, []::TEXT[] AS stxkind LIMIT 0;
CREATE VIEW pg_catalog.pg_partitioned_table AS SELECT 0::BIGINT AS partrelid, '' AS partstrat LIMIT 0;
CREATE VIEW pg_catalog.pg_tablespace AS SELECT 0::BIGINT AS oid, '' AS spcname LIMIT 0;
CREATE VIEW pg_catalog.pg_trigger AS
  SELECT 0::BIGINT AS oid, 0::BIGINT AS tgrelid, '' AS tgname, '' AS tgenabled, false AS tgisinternal, 0::BIGINT AS tgparentid LIMIT 0;

-- The standard's catalog. Unlike PostgreSQL's, it lists materialized views too, as many tools look nowhere else.
CREATE VIEW information_schema.schemata AS
  SELECT current_database() AS catalog_name, nspname AS schema_name, 'deltaic' AS schema_owner FROM pg_catalog.pg_namespace;
CREATE VIEW information_schema.tables AS
  SELECT current_database() AS table_catalog, schema_name AS table_schema, name AS table_name,
    CASE kind WHEN 'r' THEN 'BASE TABLE' ELSE 'VIEW' END AS table_type, CASE kind WHEN 'r' THEN 'YES' ELSE 'NO' END AS is_insertable_into
  FROM pg_catalog.deltaic_relations WHERE kind <> 'i';
CREATE VIEW information_schema.views AS
  SELECT current_database() AS table_catalog, schema_name AS table_schema, name AS table_name,
    pg_catalog.pg_get_viewdef(oid) AS view_definition, 'NONE' AS check_option, 'NO' AS is_updatable
  FROM pg_catalog.deltaic_relations WHERE kind IN ('v', 'm');
CREATE VIEW information_schema.columns AS
  SELECT current_database() AS table_catalog, r.schema_name AS table_schema, r.name AS table_name, c.name AS column_name,
    number::INT AS ordinal_position, CASE WHEN NOT is_generated THEN expression END AS column_default,
    CASE WHEN not_null THEN 'NO' ELSE 'YES' END AS is_nullable,
    CASE WHEN is_array THEN 'ARRAY' ELSE pg_catalog.format_type(type_oid, -1) END AS data_type,
    NULL::INT AS character_maximum_length, NULL::INT AS character_octet_length,
    (CASE WHEN type_oid = 1700 AND modifier >= 4 THEN (modifier - 4) // 65536 WHEN type_oid IN (20, 21, 23) THEN size * 8
          WHEN type_oid = 700 THEN 24 WHEN type_oid = 701 THEN 53 END)::INT AS numeric_precision,
    CASE WHEN type_oid = 1700 THEN 10 WHEN typcategory = 'N' THEN 2 END AS numeric_precision_radix,
    (CASE WHEN type_oid = 1700 AND modifier >= 4 THEN (modifier - 4) % 65536 WHEN type_oid IN (20, 21, 23) THEN 0 END)::INT AS numeric_scale,
    CASE WHEN type_oid = 1082 THEN 0 WHEN typcategory IN ('D', 'T') THEN 6 END AS datetime_precision, NULL::TEXT AS collation_name,
    NULL::TEXT AS domain_name, current_database() AS udt_catalog, 'pg_catalog' AS udt_schema, typname AS udt_name, 'NO' AS is_identity,
    CASE WHEN c.is_generated THEN 'ALWAYS' ELSE 'NEVER' END AS is_generated, CASE WHEN c.is_generated THEN expression END AS generation_expression
  FROM deltaic_pg_facts('columns') c JOIN pg_catalog.deltaic_relations r ON r.oid = c.relation JOIN pg_catalog.pg_type t ON t.oid = c.type_oid
  WHERE kind <> 'i';
CREATE VIEW information_schema.table_constraints AS
  SELECT current_database() AS constraint_catalog, r.schema_name AS constraint_schema, c.name AS constraint_name,
    current_database() AS table_catalog, r.schema_name AS table_schema, r.name AS table_name,
    CASE c.kind WHEN 'p' THEN 'PRIMARY KEY' WHEN 'u' THEN 'UNIQUE' ELSE 'CHECK' END AS constraint_type,
    'NO' AS is_deferrable, 'NO' AS initially_deferred
  FROM deltaic_pg_facts('constraints') c JOIN pg_catalog.deltaic_relations r ON r.oid = c.relation;
CREATE VIEW information_schema.key_column_usage AS
  SELECT current_database() AS constraint_catalog, r.schema_name AS constraint_schema, k.name AS constraint_name,
    current_database() AS table_catalog, r.schema_name AS table_schema, r.name AS table_name, c.name AS column_name,
    list_position(k.numbers, c.number) AS ordinal_position, NULL::INT AS position_in_unique_constraint
  FROM deltaic_pg_facts('constraints') k JOIN pg_catalog.deltaic_relations r ON r.oid = k.relation
    JOIN deltaic_pg_facts('columns') c ON c.relation = k.relation AND list_contains(k.numbers, c.number);
