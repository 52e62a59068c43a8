/* RecordIO files and data iterators. */
#include "check.h"

static void records(const char *folder) {
  /* The second holds the format's magic number, so it is stored in two parts. */
  const char first[] = "first", second[] = "head\x0a\x23\xd7\xce" "tail", *record, *other_record;
  char path[PATH_MAX];
  RecordIOHandle writer, reader, other;
  size_t second_starts, offset, size;
  snprintf(path, sizeof path, "%s/data.rec", folder);

  OK(MXRecordIOWriterCreate(path, &writer));
  OK(MXRecordIOWriterWriteRecord(writer, first, strlen(first)));
  OK(MXRecordIOWriterTell(writer, &second_starts));
  CHECK(second_starts == 16);
  OK(MXRecordIOWriterWriteRecord(writer, second, strlen(second)));
  OK(MXRecordIOWriterFree(writer));

  OK(MXRecordIOReaderCreate(path, &reader));
  OK(MXRecordIOReaderSeek(reader, second_starts));
  OK(MXRecordIOReaderReadRecord(reader, &record, &size));
  CHECK(size == strlen(second));

  /* A record outlasts reads from other readers. */
  OK(MXRecordIOReaderCreate(path, &other));
  OK(MXRecordIOReaderReadRecord(other, &other_record, &size));
  CHECK_TEXT(other_record, first);
  CHECK_TEXT(record, second);
  OK(MXRecordIOReaderFree(other));

  OK(MXRecordIOReaderTell(reader, &offset));
  CHECK(offset == 40);
  OK(MXRecordIOReaderReadRecord(reader, &record, &size));
  CHECK(record == NULL && size == 0);
  OK(MXRecordIOReaderFree(reader));

  snprintf(path, sizeof path, "%s/absent.rec", folder);
  FAILS_WITH(MXRecordIOReaderCreate(path, &reader), "absent.rec");
}

static DataIterCreator creator_of(const char *wanted) {
  DataIterCreator *creators, found = NULL;
  const char *name, *doc, **names, **types, **docs;
  uint32_t count, num_args;
  OK(MXListDataIters(&count, &creators));
  for (uint32_t i = 0; i < count; i++) {
    OK(MXDataIterGetIterInfo(creators[i], &name, &doc, &num_args, &names, &types, &docs));
    if (strcmp(name, wanted) == 0) found = creators[i];
  }
  CHECK(found);
  return found;
}

static int next(DataIterHandle iterator) {
  int found;
  OK(MXDataIterNext(iterator, &found));
  return found;
}

static void table(const char *folder) {
  char path[PATH_MAX];
  const char *keys[] = {"data_csv", "data_shape", "label_csv", "label_shape", "batch_size"};
  const char *values[] = {path, "(2,)", path, "(2,)", "2"};
  DataIterHandle iterator;
  NDArrayHandle data, label;
  uint64_t *index, count;
  int pad;
  snprintf(path, sizeof path, "%s/data.csv", folder);
  FILE *file = fopen(path, "w");
  CHECK(file && fputs("1,2\n3,4\n5,6\n", file) >= 0 && fclose(file) == 0);

  FAILS_WITH(MXDataIterCreateIter(creator_of("CSVIter"), 4, keys, values, &iterator), "batch_size");
  OK(MXDataIterCreateIter(creator_of("CSVIter"), COUNT(keys), keys, values, &iterator));
  CHECK(next(iterator) && next(iterator));
  OK(MXDataIterGetData(iterator, &data));
  CHECK_VALUES(data, 5, 6, 1, 2);
  OK(MXDataIterGetPadNum(iterator, &pad));
  CHECK(pad == 1);
  OK(MXDataIterGetIndex(iterator, &index, &count));
  CHECK(count == 2 && index[0] == 2 && index[1] == 0);
  CHECK(!next(iterator));

  /* The next epoch goes on after the padding. */
  OK(MXDataIterBeforeFirst(iterator));
  CHECK(next(iterator));
  OK(MXDataIterGetLabel(iterator, &label));
  OK(MXDataIterFree(iterator));
  CHECK_VALUES(label, 3, 4, 5, 6);
  OK(MXNDArrayFree(data));
  OK(MXNDArrayFree(label));
}

int main(int argc, char **argv) {
  const char *folder = start(argc, argv);
  records(folder);
  table(folder);
}
