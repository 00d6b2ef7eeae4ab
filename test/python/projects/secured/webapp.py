import contextlib

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, StreamingResponse
from langgraph_sdk import get_client


@contextlib.asynccontextmanager
async def lifespan(_):
    yield {"greeting": "hello"}
    print("the lifespan has ended")


app = FastAPI(lifespan=lifespan)


@app.middleware("http")
async def guard(request: Request, call_next):
    if "x-banned" in request.headers or b"forbidden word" in await request.body():
        return JSONResponse({"detail": "Not here."}, 451)
    response = await call_next(request)
    response.headers["x-guarded"] = "yes"
    return response


@app.post("/echo/{name}")
async def echo(name: str, request: Request):
    return {"text": f"{request.state.greeting} {name}", "user": request.user.identity, "body": await request.json()}


@app.get("/count")
async def count():
    return StreamingResponse(f"{number}\n" for number in range(3))


@app.get("/mine")
@app.get("/public/mine")
async def mine():
    response = await get_client().http.client.post("/threads/search", json={})
    return JSONResponse(
        [each["thread_id"] for each in response.json()] if response.is_success else response.status_code
    )


@app.get("/broken")
async def broken():
    raise RuntimeError("The route is broken.")
