{# What runs plain queries has the store read its sources first, as defining a model does. #}

{% macro deltaic_read_sources(node) %}
  {% for id in node.depends_on.nodes %}
    {% if id in graph.sources %}
      {% do adapter.read_source(graph.sources[id].relation_name) %}
    {% elif id in graph.nodes and graph.nodes[id].config.materialized == 'ephemeral' %}
      {% do deltaic_read_sources(graph.nodes[id]) %}
    {% endif %}
  {% endfor %}
{% endmacro %}

{% materialization test, adapter='deltaic' %}
  {% do deltaic_read_sources(model) %}
  {{ return(materialization_test_default()) }}
{% endmaterialization %}

{% materialization snapshot, adapter='deltaic' %}
  {% do deltaic_read_sources(model) %}
  {{ return(materialization_snapshot_default()) }}
{% endmaterialization %}
