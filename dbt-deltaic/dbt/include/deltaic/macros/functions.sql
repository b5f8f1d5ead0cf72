{# dbt's functions across databases, where its defaults are not DuckDB's SQL. #}

{% macro deltaic__current_timestamp() -%}
  now()
{%- endmacro %}

{% macro deltaic__snapshot_get_time() -%}
  now()::timestamp
{%- endmacro %}

{% macro deltaic__snapshot_string_as_time(timestamp) -%}
  {{ deltaic_text(timestamp) }}::timestamp
{%- endmacro %}

{% macro deltaic__dateadd(datepart, interval, from_date_or_timestamp) -%}
  (({{ from_date_or_timestamp }}) + ({{ interval }})::bigint * interval 1 {{ datepart }})
{%- endmacro %}

{# dbt counts the boundaries between the two, and its weeks start on Sunday. #}
{% macro deltaic__datediff(first_date, second_date, datepart) -%}
  {%- if datepart | lower == 'week' -%}
    (date_diff('day', date_trunc('week', ({{ first_date }})::date + 1), date_trunc('week', ({{ second_date }})::date + 1)) // 7)
  {%- else -%}
    date_diff('{{ datepart }}', ({{ first_date }})::timestamp, ({{ second_date }})::timestamp)
  {%- endif -%}
{%- endmacro %}

{% macro deltaic__split_part(string_text, delimiter_text, part_number) -%}
  split_part({{ string_text }}, {{ delimiter_text }}, {{ part_number }})
{%- endmacro %}

{% macro deltaic__listagg(measure, delimiter_text, order_by_clause, limit_num) -%}
  array_to_string(
    (list({{ measure }} {{ order_by_clause or '' }}) filter (({{ measure }}) is not null))[:{{ limit_num or '' }}],
    {{ delimiter_text }}
  )
{%- endmacro %}

{% macro deltaic__safe_cast(field, type) -%}
  try_cast({{ field }} as {{ type }})
{%- endmacro %}
