from streamer.indexing.queue import FileQueue
from tests.support.daemon import wait_until


def test_urgent_files_come_first_and_each_file_once():
    file_queue = FileQueue()
    for source_id in (1, 2, 3):
        file_queue.push(source_id)
    file_queue.retain(1)
    file_queue.push(3, urgent=True)
    assert len(file_queue) == 3
    assert list(iter(file_queue.pop, None)) == [3, 1, 2]


def test_delayed_file_is_counted_but_not_popped_before_it_is_due():
    file_queue = FileQueue()
    file_queue.push(1)
    file_queue.push(1, delay_s=3600)
    file_queue.push(2, delay_s=0.01)
    assert wait_until(file_queue.pop) == 2
    assert (file_queue.pop(), len(file_queue)) == (None, 1)
