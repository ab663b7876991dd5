/* Stands in for libcuda.so.1 and libnvidia-ml.so.1, as far as finding and watching cards goes.
 *
 * FAKE_CARDS lists the models, with commas. Every byte of card i's UUID is 0x11 * (i + 1), and its
 * clock is 1000 + i MHz. FAKE_DRIVER is a CUresult for cuInit to return, or "abort".
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 15, NO_DEVICE = 100, NVML_NOT_FOUND = 6 };
static char *names[MOST];
static int installed, visible[MOST], count;

static void uuid_text(int card, char text[41]) {
    strcpy(text, "GPU-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx");
    for (; *text; text++)
        if (*text == 'x') *text = "123456789abcdef"[card];
}

/* By its index, or by the start of its UUID. */
static int find(const char *word) {
    for (int card = 0; card < installed; card++) {
        char text[41];
        snprintf(text, sizeof text, "%d", card);
        if (!strcmp(word, text)) return card;
        uuid_text(card, text);
        if (strlen(word) > 4 && !strncmp(word, text, strlen(word))) return card;
    }
    return -1;
}

__attribute__((constructor)) static void install(void) {
    char *rest = strdup(getenv("FAKE_CARDS") ?: ""), *word;
    while (installed < MOST && (word = strsep(&rest, ",")) && *word) names[installed++] = word;
}

int cuInit(unsigned flags) {
    const char *fault = getenv("FAKE_DRIVER"), *chosen = getenv("CUDA_VISIBLE_DEVICES");
    if (fault && !strcmp(fault, "abort")) abort();
    if (fault) return atoi(fault);
    char *rest = chosen ? strdup(chosen) : NULL, *word;
    for (count = 0; !chosen && count < installed; count++) visible[count] = count;
    /* As in CUDA, the list ends at its first entry that names no card. */
    while (count < MOST && (word = strsep(&rest, ",")) && find(word) >= 0)
        visible[count++] = find(word);
    return count ? 0 : NO_DEVICE;
}

int cuDeviceGetCount(int *out) { return *out = count, 0; }
int cuDeviceGet(int *out, int index) { return *out = visible[index], 0; }
int cuDeviceGetName(char *out, int size, int card) { return snprintf(out, size, "%s", names[card]), 0; }
int cuDeviceGetUuid_v2(char *out, int card) { return memset(out, 0x11 * (card + 1), 16), 0; }
int cuDeviceGetAttribute(int *out, int attribute, int card) { return *out = 50 << 20, 0; }
int cuDeviceTotalMem_v2(size_t *out, int card) { return *out = (size_t)80 << 30, 0; }
int cuGetErrorString(int code, const char **out) { return *out = "the stand-in is sick", 0; }

/* A handle is the card's index plus one. */
int nvmlInit_v2(void) { return 0; }
int nvmlInitWithFlags(unsigned flags) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { return snprintf(out, size, "1.2.3"), 0; }
int nvmlDeviceGetHandleByUUID(const char *uuid, intptr_t *out) {
    return (*out = find(uuid) + 1) ? 0 : NVML_NOT_FOUND;
}
int nvmlDeviceGetClockInfo(intptr_t handle, int kind, unsigned *out) { return *out = 999 + handle, 0; }
