{# What the store has. To DuckDB's catalog, all that has rows is a table. #}

{% macro deltaic_text(value) -%}
  '{{ value | replace("'", "''") }}'
{%- endmacro %}

{% macro deltaic_relations() %}
  select database_name, schema_name, table_name as name, comment,
         if(kind = 'materialized view', 'materialized_view', 'table') as type
  from duckdb_tables()
  left join (select distinct name, kind from deltaic_objects() where kind = 'materialized view') objects
    on database_name = 'store'
    and objects.name = if(schema_name = 'main', '', schema_name || '.') || table_name
  union all
  select database_name, schema_name, view_name, comment, 'view' from duckdb_views() where not internal
{% endmacro %}

{% macro deltaic_is_in(database, schema) -%}
  (lower(database_name) = lower({{ deltaic_text(database) }}) and lower(schema_name) = lower({{ deltaic_text(schema) }}))
{%- endmacro %}

{% macro deltaic__list_relations_without_caching(schema_relation) %}
  {% set query %}
    select database_name, name, schema_name, type from ({{ deltaic_relations() }})
    where {{ deltaic_is_in(schema_relation.database, schema_relation.schema) }}
  {% endset %}
  {{ return(run_query(query)) }}
{% endmacro %}

{# Unlike dbt's cache, this knows of a view that another model has made a table in this run. #}
{% macro deltaic_type_of(relation) %}
  {% set query %}
    select type from ({{ deltaic_relations() }})
    where {{ deltaic_is_in(relation.database, relation.schema) }}
      and lower(name) = lower({{ deltaic_text(relation.identifier) }})
  {% endset %}
  {{ return(run_query(query).columns[0].values() | first | default(none)) }}
{% endmacro %}

{% macro deltaic__list_schemas(database) %}
  {% set query %}
    select schema_name from duckdb_schemas()
    where lower(database_name) = lower({{ deltaic_text(database | replace('"', '')) }})
  {% endset %}
  {{ return(run_query(query)) }}
{% endmacro %}

{% macro deltaic__check_schema_exists(information_schema, schema) %}
  {{ return(run_query('select count(*) from duckdb_schemas() where ' ~ deltaic_is_in(information_schema.database, schema))) }}
{% endmacro %}

{% macro deltaic__get_columns_in_relation(relation) %}
  {% set is_temporary = relation.schema is none %}
  {% set query %}
    select column_name, data_type from duckdb_columns()
    where {{ deltaic_is_in('temp', 'main') if is_temporary else deltaic_is_in(relation.database or 'store', relation.schema) }}
      and lower(table_name) = lower({{ deltaic_text(relation.identifier) }})
    order by column_index
  {% endset %}
  {{ return(sql_convert_columns_in_relation(run_query(query))) }}
{% endmacro %}

{% macro deltaic_catalog(condition) %}
  {% set query %}
    select database_name as table_database, schema_name as table_schema, name as table_name,
           case type when 'table' then 'BASE TABLE' else upper(replace(type, '_', ' ')) end as table_type,
           relations.comment as table_comment,
           column_name, column_index, data_type as column_type, columns.comment as column_comment,
           null::varchar as table_owner
    from ({{ deltaic_relations() }}) relations
    join (select * rename (table_name as name) from duckdb_columns()) columns using (database_name, schema_name, name)
    where {{ condition }}
    order by table_schema, table_name, column_index
  {% endset %}
  {{ return(run_query(query)) }}
{% endmacro %}

{% macro deltaic__get_catalog(information_schema, schemas) %}
  {% set conditions = [] %}
  {% for schema in schemas %}
    {% do conditions.append(deltaic_is_in(information_schema.database, schema)) %}
  {% endfor %}
  {{ return(deltaic_catalog(conditions | join(' or ') or 'false')) }}
{% endmacro %}

{% macro deltaic__get_catalog_for_single_relation(relation) %}
  {{ return(deltaic_catalog(
      deltaic_is_in(relation.database, relation.schema) ~ ' and lower(name) = lower(' ~ deltaic_text(relation.identifier) ~ ')'
  )) }}
{% endmacro %}
