import psycopg
import pytest

from superagent.util.errors import Problem


@pytest.mark.on_postgres
@pytest.mark.real("migrations")
async def test_a_role_that_cannot_create_a_schema_is_told_the_grant_that_cures_it(team, database_url):
    server = {"database_url": database_url.replace("postgres@", "tenant@")}
    with psycopg.connect(database_url, autocommit=True) as connection:
        connection.execute("CREATE ROLE tenant LOGIN; GRANT ALL ON SCHEMA public TO tenant")
        with pytest.raises(Problem, match="GRANT CREATE ON DATABASE") as problem:
            await team.start(server=server)
        connection.execute(str(problem.value).partition("Run: ")[2])
    await team.start(server=server)
