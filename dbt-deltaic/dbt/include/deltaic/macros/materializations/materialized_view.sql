{# As in WITH (...). NULL stands for an option's default. #}
{% macro deltaic_options(options) -%}
  ({% for name, value in options.items() -%}
    {{ adapter.quote(name) }} = {{ 'null' if value is none else deltaic_text(value) }}{{ ', ' if not loop.last }}
  {%- endfor %})
{%- endmacro %}

{% macro deltaic_differs(relation, options) %}
  {{ return(adapter.would_change('alter materialized view ' ~ relation ~ ' set ' ~ deltaic_options(options))) }}
{% endmacro %}

{% materialization materialized_view, adapter='deltaic' %}
  {% set relation = this.incorporate(type='materialized_view') %}
  {% set options = {'p': none, 'ivm': none, 'refresh': none, 'range': none, 'retain_n': none, 'retain_t': none} %}
  {% do options.update(config.get('options') or {}) %}
  {% set exists = deltaic_type_of(relation) == 'materialized_view' %}
  {% set is_altered = exists and not should_full_refresh() and deltaic_differs(relation, options) %}

  {% if is_altered and config.get('on_configuration_change') != 'apply' %}
    {% set message = 'Configuration changes were identified and `on_configuration_change` was set to `'
        ~ config.get('on_configuration_change') ~ '` for `' ~ relation.render() ~ '`' %}
    {% if config.get('on_configuration_change') == 'fail' %}
      {% do exceptions.raise_fail_fast_error(message) %}
    {% endif %}
    {% do exceptions.warn(message) %}
    {% do materialized_view_execute_no_op(relation) %}
    {{ return({'relations': [relation]}) }}
  {% endif %}

  {% set is_rebuilt = exists and (should_full_refresh()
      or is_altered and deltaic_differs(relation, {'ivm': options['ivm'], 'range': options['range']})) %}
  {% if is_rebuilt or is_altered %}
    {% do log('Applying ' ~ ('REPLACE' if is_rebuilt else 'ALTER') ~ ' to: ' ~ relation) %}
  {% endif %}
  {% call deltaic_model(relation) %}
    {% do deltaic_check_contract(sql) %}
    {% set script %}
      create materialized view {{ relation }} with {{ deltaic_options(options) }} as (
        {{ sql }}
      );
      {% if exists and should_full_refresh() %} refresh materialized view {{ relation }} full {% endif %}
    {% endset %}
    {% do deltaic_define(relation, script) %}
  {% endcall %}
  {{ return({'relations': [relation]}) }}
{% endmaterialization %}
