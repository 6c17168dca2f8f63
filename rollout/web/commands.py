"""A person's commands. Each has a page that shows what it will change, and asks why."""

from fastapi import APIRouter, Response
from pydantic import ValidationError

from rollout.api.access import Permission
from rollout.api.roster import Named
from rollout.api.served import Served
from rollout.ladder.commands import COMMANDS, Order
from rollout.ladder.commands.orders import AlreadyDone
from rollout.web.pages import Form, Visit, Visitor
from shadow.errors import InputError, NotFound, Refused
from shadow.wording import unknown_name

router = APIRouter()


@router.get("/rollouts/{name}/commands/{command}")
def ask(visit: Visitor, served: Named, command: str) -> Response:
    _check(visit, command)
    return _form(visit, served, command, dict(visit.request.query_params))


@router.post("/rollouts/{name}/commands/{command}")
def give(visit: Visitor, served: Named, command: str, form: Form) -> Response:
    _check(visit, command)
    # A held decision's card is its preview, and it can be answered only once.
    is_held, actor = "task_id" in form, visit.principal.name
    back = f"/rollouts/{served.rollout.name}{'/held' if is_held else ''}"
    try:
        order = Order.model_validate(form)
        if stops := COMMANDS[command].stops:
            with served.rollout.view() as view:
                ladder = view.state.ladder
                if (ladder.stopped, ladder.stopped_by, ladder.stopped_because) == (stops, actor, order.reason):
                    return visit.redirect(back, f"{served.rollout.name} is {stops}.")
        elif not (order.shown or is_held):
            raise Refused("nothing was done yet; look at what it will change, and confirm that")
        return visit.redirect(back, served.rollout.command(command, actor, order))
    except ValidationError as error:
        return _form(visit, served, command, form, 422, _fault(error))
    except AlreadyDone:
        return visit.redirect(back, f"Your {command} was sent twice, and carried out once.")
    except (Refused, NotFound) as error:
        return _form(visit, served, command, form, 409, str(error))


def _check(visit: Visit, command: str) -> None:
    visit.require(Permission.STEER)
    if command not in COMMANDS:
        raise NotFound(unknown_name("command", command, COMMANDS))


def _fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return "give a reason" if fault["loc"] == ("reason",) else f"{fault['loc'][0]}: {fault['msg']}"


def _form(
    visit: Visit, served: Served, command: str, given: dict[str, str], status: int = 200, problem: str | None = None
) -> Response:
    scope = {name: value for name, value in given.items() if name in COMMANDS[command].scope and value}
    preview = obstacle = None
    with served.rollout.view() as view:
        stages = {stage.name: stage for stage in view.state.contract.stages}
        serving = [each.label for each in view.state.serving]
        try:
            preview = COMMANDS[command].preview(view, Order.model_validate(scope | {"reason": "a preview"}))
        except ValidationError as error:
            obstacle = _fault(error)
        except InputError as error:
            obstacle = str(error)
    return visit.page(
        "command.html",
        status,
        command=command,
        does=COMMANDS[command].does,
        scope=scope,
        preview=preview,
        obstacle=obstacle,
        reason=given.get("reason", "") if problem else "",
        stages=list(stages),
        serving=serving,
        approved=stages.get(scope.get("stage", "")) if command == "approve" else None,
        problem=problem,
    )
