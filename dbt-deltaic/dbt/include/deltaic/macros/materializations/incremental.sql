{% materialization incremental, adapter='deltaic' %}
  {% set relation = this.incorporate(type='table') %}
  {% set existing = load_cached_relation(this) %}
  {% set strategy = adapter.get_incremental_strategy_macro(context, config.get('incremental_strategy') or 'default') %}
  {% call deltaic_model(relation) %}
    {# This is the opposite of is_incremental(). #}
    {% if existing is none or not existing.is_table or should_full_refresh() %}
      {% do deltaic_define(relation, deltaic_table_sql(relation, sql)) %}
    {% else %}
      {% do deltaic_check_contract(sql) %}
      {% set batch = make_temp_relation(relation) %}
      {% do adapter.define(batch, (config.get('sql_header') or '') ~ 'create or replace temporary table ' ~ batch ~ ' as (\n' ~ sql ~ '\n)') %}
      {% set on_schema_change = incremental_validate_on_schema_change(config.get('on_schema_change'), default='ignore') %}
      {% set columns = process_schema_changes(on_schema_change, batch, existing) or adapter.get_columns_in_relation(existing) %}
      {% call statement('main') %}
        {{ strategy({
            'target_relation': relation,
            'temp_relation': batch,
            'unique_key': config.get('unique_key'),
            'dest_columns': columns,
            'incremental_predicates': config.get('predicates') or config.get('incremental_predicates'),
        }) }}
      {% endcall %}
    {% endif %}
  {% endcall %}
  {{ return({'relations': [relation]}) }}
{% endmaterialization %}

{# Without a key this appends. #}
{% macro deltaic__get_incremental_default_sql(arguments) %}
  {{ return(get_incremental_delete_insert_sql(arguments)) }}
{% endmacro %}

{% macro deltaic__get_incremental_microbatch_sql(arguments) %}
  {% set time = config.get('event_time') %}
  delete from {{ arguments['target_relation'] }}
  where {{ time }} >= '{{ model.batch.event_time_start }}' and {{ time }} < '{{ model.batch.event_time_end }}';
  {{ get_incremental_append_sql(arguments) }}
{% endmacro %}
