{# Changes to relations outside their materializations. #}

{% macro deltaic__make_temp_relation(base_relation, suffix) %}
  {{ return(api.Relation.create(identifier=base_relation.identifier ~ suffix, type='table')) }}
{% endmacro %}

{# Without dbt's CASCADE, which would take the store's own sinks and views along. #}
{% macro deltaic__get_drop_sql(relation) %}
  drop {{ (relation.type or 'table') | replace('_', ' ') }} if exists {{ relation.render() }}
{% endmacro %}

{% macro deltaic__refresh_materialized_view(relation) %}
  refresh materialized view {{ relation.render() }}
{% endmacro %}

{% macro deltaic__alter_column_type(relation, column_name, new_column_type) %}
  {% do adapter.define(relation, 'alter table ' ~ relation ~ ' alter ' ~ adapter.quote(column_name) ~ ' type ' ~ new_column_type) %}
{% endmacro %}

{% macro deltaic__alter_relation_add_remove_columns(relation, add_columns, remove_columns) %}
  {% set script %}
    {% for column in add_columns or [] %}
      alter table {{ relation }} add column {{ column.quoted }} {{ column.data_type }};
    {% endfor %}
    {% for column in remove_columns or [] %}
      alter table {{ relation }} drop column {{ column.quoted }};
    {% endfor %}
  {% endset %}
  {% do adapter.define(relation, script) %}
{% endmacro %}

{% macro deltaic__alter_relation_comment(relation, comment) %}
  comment on {{ 'view' if relation.is_view else 'table' }} {{ relation }} is {{ deltaic_text(comment) }}
{% endmacro %}

{% macro deltaic__alter_column_comment(relation, columns) %}
  {% set existing = adapter.get_columns_in_relation(relation) | map(attribute='name') | map('lower') | list %}
  {% for name, column in columns.items() if name | lower in existing %}
    comment on column {{ relation }}.{{ adapter.quote(name) }} is {{ deltaic_text(column.description) }};
  {% endfor %}
{% endmacro %}

{% macro deltaic__apply_grants(relation, grant_config, should_revoke) %}
  {% if grant_config %}
    {% do exceptions.warn('A store has no users, so the grants of ' ~ relation ~ ' are left out') %}
  {% endif %}
{% endmacro %}
