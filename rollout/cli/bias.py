"""`greenroom bias`."""

from typing import Annotated

import typer

from rollout.cli.options import DEFAULT_DB, Db, GatewayHost, GatewayPort, GatewayUrl, Json
from rollout.cli.runs import Afresh, ContractPath, RunBy, collect, conclude, run_tests

app = typer.Typer(help="Test whether the agent treats people alike.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def run(
    contract: ContractPath,
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="By default, all bias tests.")] = None,
    db: Db = DEFAULT_DB,
    afresh: Afresh = False,
    by: RunBy = None,
    gateway_host: GatewayHost = "127.0.0.1",
    gateway_port: GatewayPort = 0,
    gateway_url: GatewayUrl = None,
    as_json: Json = False,
) -> None:
    """Send the same requests from different people through the agent, and compare. No write is carried out."""
    from comparators.bias.results import BiasResult
    from rollout.cli.bias_tables import print_bias
    from rollout.contract.loader import load_contract
    from shadow.gateway.server import GatewayAddress

    file = load_contract(contract)
    requirements = [f"bias:{name}" for name in dict.fromkeys(names or [each.name for each in file.contract.bias])]
    gateway = GatewayAddress(gateway_host, gateway_port, gateway_url)
    runs = run_tests(file, requirements, db, by=by, gateway=gateway, afresh=afresh)
    found = collect(runs, BiasResult, print_bias, as_json=as_json)
    conclude(found, key="bias", plural="bias tests", as_json=as_json)
