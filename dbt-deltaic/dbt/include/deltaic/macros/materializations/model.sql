{#
  What all materializations share. dbt's own build under another name and swap, which would rebuild every reader.
  These define the model in place, so its readers get only the difference.
#}

{# The block runs in the model's transaction, between its hooks. #}
{% macro deltaic_model(relation) %}
  {{ run_hooks(pre_hooks, inside_transaction=False) }}
  {{ run_hooks(pre_hooks, inside_transaction=True) }}
  {% do caller() %}
  {{ run_hooks(post_hooks, inside_transaction=True) }}
  {% do apply_grants(relation, config.get('grants'), should_revoke=False) %}
  {% do persist_docs(relation, model) %}
  {% do adapter.commit() %}
  {{ run_hooks(post_hooks, inside_transaction=False) }}
{% endmacro %}

{% macro deltaic_define(relation, script) %}
  {% set script = (config.get('sql_header') or '') ~ script %}
  {% do write(script) %}
  {% set response = adapter.define(relation, script) %}
  {% do store_result('main', response=response) %}
  {{ return(response) }}
{% endmacro %}

{% macro deltaic_check_contract(query) %}
  {% if config.get('contract').enforced %}
    {% do get_assert_columns_equivalent(query) %}
  {% endif %}
{% endmacro %}

{% macro deltaic_table_sql(relation, query) %}
  {% do deltaic_check_contract(query) %}
  {% if config.get('contract').enforced %}
    create table {{ relation }} {{ get_table_columns_and_constraints() }};
  {% endif %}
  sync {{ relation }} from (
    {{ query }}
  )
{% endmacro %}

{% materialization table, adapter='deltaic' %}
  {% set relation = this.incorporate(type='table') %}
  {% call deltaic_model(relation) %}
    {% do deltaic_define(relation, deltaic_table_sql(relation, sql)) %}
  {% endcall %}
  {{ return({'relations': [relation]}) }}
{% endmaterialization %}

{% materialization view, adapter='deltaic' %}
  {% set relation = this.incorporate(type='view') %}
  {% call deltaic_model(relation) %}
    {% do deltaic_check_contract(sql) %}
    {% do deltaic_define(relation, 'create view ' ~ relation ~ ' as (\n' ~ sql ~ '\n)') %}
  {% endcall %}
  {{ return({'relations': [relation]}) }}
{% endmaterialization %}

{% materialization seed, adapter='deltaic' %}
  {% set relation = this.incorporate(type='table') %}
  {% set rows = load_agate_table() %}
  {% do store_result('agate_table', response='OK', agate_table=rows) %}
  {% call deltaic_model(relation) %}
    {% set texts = make_temp_relation(relation) %}
    {% do adapter.load_text(texts, rows) %}
    {% set script %}
      sync {{ relation }} from select
      {% for name in rows.column_names -%}
        cast(c{{ loop.index0 }} as {{ config.get('column_types', {}).get(name) or adapter.convert_type(rows, loop.index0) }})
          as {{ adapter.quote(name) }}{{ ',' if not loop.last }}
      {% endfor %}
      from {{ texts }}
    {% endset %}
    {% do deltaic_define(relation, script) %}
  {% endcall %}
  {{ return({'relations': [relation]}) }}
{% endmaterialization %}
