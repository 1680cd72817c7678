import json
import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

from recipe import Base, User
from sqlalchemy import NullPool, create_engine, insert
from sqlalchemy.orm import Session

engine = create_engine(os.environ["DATABASE_URL"].replace("postgres:", "postgresql+psycopg:"), poolclass=NullPool)
Base.metadata.create_all(engine)


def insert_many(name):
    with Session(engine) as session, session.begin():
        session.execute(insert(User), [{"name": name}] * 2_500)


with Session(engine) as session, session.begin():
    single = User(name="single")
    session.add_all([single, *(User(name="added") for _ in range(2_500))])
    session.flush()
    print(json.dumps({"single": str(single.id)}), flush=True)

with ThreadPoolExecutor(4) as pool:
    list(pool.map(insert_many, ["thread"] * 4))

# gRPC does not support a fork during a call, so the buffer's fetch ahead must be over.
for thread in threading.enumerate():
    if not thread.daemon and thread is not threading.main_thread():
        thread.join()

# Each child starts with a copy of its parent's buffer, which is half full.
children = [multiprocessing.get_context("fork").Process(target=insert_many, args=["child"]) for _ in range(2)]
for child in children:
    child.start()
insert_many("parent")
for child in children:
    child.join()
