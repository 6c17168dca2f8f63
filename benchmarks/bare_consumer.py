"""The yardstick for a worker: consume, parse each message, insert it into a keyed table, and commit the offsets.

python -m benchmarks.bare_consumer BROKERS DATABASE TOPIC...
"""

import json
import sys
import uuid

import psycopg
from kafka import KafkaConsumer

from consumers.kafka.consumer import CONSUMER_OPTIONS, POLL_MS, POLL_RECORDS

INSERT = """INSERT INTO records SELECT * FROM unnest(%s::text[], %s::text[], %s::text[]) ON CONFLICT DO NOTHING"""

if __name__ == "__main__":
    brokers, database, *topics = sys.argv[1:]
    consumer = KafkaConsumer(*topics, bootstrap_servers=brokers, group_id=uuid.uuid4().hex, **CONSUMER_OPTIONS)
    with psycopg.connect(database) as connection:
        while True:
            polled = consumer.poll(POLL_MS, max_records=POLL_RECORDS)
            if messages := [each for of_partition in polled.values() for each in of_partition]:
                ids = [(event := json.loads(each.value)).get("id") or event["task_id"] for each in messages]
                connection.execute(
                    INSERT, ([each.topic for each in messages], ids, [each.value.decode() for each in messages])
                )
                connection.execute("UPDATE intake SET stored = stored + %s", [len(messages)])
                connection.commit()
                consumer.commit()
