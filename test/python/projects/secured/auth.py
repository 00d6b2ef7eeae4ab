from langgraph_sdk import Auth

auth = Auth()


@auth.authenticate
async def authenticate(authorization, headers, request):
    name = (authorization or "").removeprefix("Bearer ")
    if name == "broken":
        raise RuntimeError("The directory's password is wrong.")
    if name not in ("ada", "bob"):
        raise Auth.exceptions.HTTPException(401, "Who are you?")
    assert request.headers["authorization"].encode() == headers[b"authorization"]
    return {"identity": name, "team": "blue", "permissions": ["write"]}


@auth.on
async def own(ctx, value):
    owner = {"owner": ctx.user.identity}
    value.setdefault("metadata", {}).update(owner)
    return owner


@auth.on.threads.delete
async def delete(ctx, value):
    raise Auth.exceptions.HTTPException(403, f"The {ctx.user['team']} team keeps its threads.")


@auth.on.store
async def store(ctx, value):
    assert value["namespace"][:1] != ("forbidden",)
