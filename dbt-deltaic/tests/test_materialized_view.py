"""The materialized-view suites of dbt-tests-adapter."""

from dbt.tests.adapter.materialized_view import basic, changes
from dbt.tests.util import get_model_file, set_model_file


def relation_type(project, relation):
    kinds = project.run_sql(
        f"""SELECT kind FROM deltaic_objects() WHERE name = '{relation.schema}.{relation.identifier}'
            UNION SELECT 'view' FROM duckdb_views() WHERE view_name = '{relation.identifier}'""",
        fetch="all",
    )
    [(kind,)] = kinds
    return kind.replace(" ", "_")


class TestBasic(basic.MaterializedViewBasic):
    query_relation_type = staticmethod(relation_type)

    @staticmethod
    def insert_record(project, table, record):
        project.run_sql(f"INSERT INTO {table} VALUES {record}")

    @staticmethod
    def refresh_materialized_view(project, materialized_view):
        project.run_sql(f"REFRESH MATERIALIZED VIEW {materialized_view}")

    @staticmethod
    def query_row_count(project, relation):
        return project.run_sql(f"SELECT count(*) FROM {relation}", fetch="one")[0]


def add_option(project, view, option):
    model = get_model_file(project, view)
    if "options" not in model:
        model = model.replace("materialized=", "options={}, materialized=")
    set_model_file(project, view, model.replace("options={", f"options={{{option}, "))


def follows_commits(project, view):
    project.run_sql(
        f"INSERT INTO {project.test_schema}.my_seed SELECT max(id) + 1, 0 FROM {project.test_schema}.my_seed"
    )
    return project.run_sql(f"FROM {project.test_schema}.my_seed EXCEPT FROM {view}", fetch="all") == []


def is_incremental(project, view):
    return project.run_sql(f"EXPLAIN INCREMENTAL {view}", fetch="one")[0]


class Changes(changes.MaterializedViewChanges):
    query_relation_type = staticmethod(relation_type)

    @staticmethod
    def check_start_state(project, materialized_view):
        assert is_incremental(project, materialized_view)
        assert not follows_commits(project, materialized_view)

    @staticmethod
    def change_config_via_alter(project, materialized_view):
        add_option(project, materialized_view, "'refresh': 'on_commit'")

    @staticmethod
    def check_state_alter_change_is_applied(project, materialized_view):
        assert follows_commits(project, materialized_view)

    @staticmethod
    def change_config_via_replace(project, materialized_view):
        add_option(project, materialized_view, "'ivm': false")

    @staticmethod
    def check_state_replace_change_is_applied(project, materialized_view):
        assert not is_incremental(project, materialized_view)


class TestChangesApply(Changes, changes.MaterializedViewChangesApplyMixin):
    pass


class TestChangesContinue(Changes, changes.MaterializedViewChangesContinueMixin):
    pass


class TestChangesFail(Changes, changes.MaterializedViewChangesFailMixin):
    pass
